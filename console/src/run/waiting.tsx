// The "To decide" tab: the run's calls that need a person now, also those of imported history.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { cardOf, useReceipt } from "../inbox/cards";
import type { Call, Run } from "../types";
import type { Tab } from "./tab";

const PAGE = 10;

export const waitingIn = ({ calls }: Run): Call[] =>
  calls.filter(({ state }) => state === "maybe_done" || state === "awaiting_approval");

export function Waiting({ run, latest }: Tab): VNode {
  const [receipt, say] = useReceipt();
  const [wanted, setWanted] = useState(PAGE);
  const calls = waitingIn(latest);
  return (
    <div class="scroller" tabIndex={0} role="region" aria-label="To decide">
      {receipt}
      {!calls.length && <p class="quiet">No call is in doubt or awaits approval now.</p>}
      {calls.slice(0, wanted).map((call) => cardOf(run, call, say))}
      {calls.length > wanted && <button onClick={() => setWanted(wanted + PAGE)}>Show more</button>}
    </div>
  );
}
