// The "To decide" tab: the run's calls that need a person now, also those of imported history.
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Board } from "../inbox/board";
import { useDesk } from "../inbox/desk";
import { ofCall } from "../inbox/matter";
import type { Call, Run } from "../types";
import type { Tab } from "./tab";

export const waitingIn = ({ calls }: Run): Call[] =>
  calls.filter(({ state }) => state === "maybe_done" || state === "awaiting_approval");

export function Waiting({ run, latest }: Tab): VNode {
  const desk = useDesk(run);
  useMemo(
    () => desk.see({ matters: waitingIn(latest).map((call) => ofCall(run, latest.version, call)) }),
    [desk, latest],
  );
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => scroller.current!.scrollTo(0, desk.scroll), [desk]);
  return (
    <div
      ref={scroller}
      class="scroller"
      tabIndex={0}
      role="region"
      aria-label="To decide"
      onScroll={(event) => (desk.scroll = event.currentTarget.scrollTop)}
    >
      <Board
        key={desk.key}
        desk={desk}
        empty={<p class="quiet">No call is in doubt or awaits approval now.</p>}
      />
    </div>
  );
}
