// What a run's program was given, what it waits for, and whether it was asked to cancel.
import type { VNode } from "preact";
import { timestamp } from "../format";
import { spelled } from "../json";
import { Text } from "../text";
import type { Call, Run } from "../types";
import { Value } from "../value";
import { Fold } from "../widgets";

const WAITS_SHOWN = 3;

function waitOf({ call, wait }: Call): string {
  const until = wait?.until ? `until ${timestamp(wait.until)}` : "with no deadline";
  const what = wait?.signal ? `waits for the signal "${wait.signal}",` : "sleeps";
  return `Step ${call} ${what} ${until}.`;
}

export function Program({ view }: { view: Run }): VNode {
  const { cancel } = view;
  const waits = view.calls.filter(({ wait }) => wait);
  const lines = waits.slice(0, WAITS_SHOWN).map(waitOf);
  if (waits.length > WAITS_SHOWN) lines.push(`Details has all ${waits.length} waits.`);
  return (
    <>
      {lines.map((line) => (
        <p>
          <Text text={line} />
        </p>
      ))}
      {cancel && (
        <p class="note warn">
          Asked to cancel at {timestamp(cancel.at)}
          <Text text={cancel.reason ? `: ${cancel.reason}` : "."} />
        </p>
      )}
      {view.input !== undefined && (
        <Fold title="Input" class="input">
          <Value json={spelled(view, "input")} />
        </Fold>
      )}
    </>
  );
}
