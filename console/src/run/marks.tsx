// What the Timeline and Events say of any row: whether it still stands whole.
import type { VNode } from "preact";
import { REDACTION } from "./chain";

export function Marks({ redacted, rewound }: { redacted?: boolean; rewound?: boolean }): VNode {
  return (
    <>
      {redacted && (
        <span class="badge warn" title={REDACTION}>
          redacted
        </span>
      )}
      {rewound && (
        <span class="badge plain" title="A rewind went back to before this. Its effects stay.">
          rewound
        </span>
      )}
    </>
  );
}
