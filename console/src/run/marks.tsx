// What the Timeline and Events say of any row: when it was, and whether it still stands whole.
import type { VNode } from "preact";
import { timestamp } from "../format";
import { Time } from "../widgets";
import { REDACTION } from "./chain";
import type { Moment } from "./notes";

export function When({ time, guessed }: Moment): VNode {
  if (time === undefined) return <span class="when">no time</span>;
  return guessed ? (
    <span class="when" title="The import had to guess this time">
      ~{timestamp(time)}
    </span>
  ) : (
    <span class="when">
      <Time at={time} />
    </span>
  );
}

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
