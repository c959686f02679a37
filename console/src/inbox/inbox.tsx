// The home page: calls in doubt, approvals and alerts.
import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { get } from "../api";
import { useMay } from "../caller";
import { Welcome } from "../frame/welcome";
import { useLoad, useTicks } from "../load";
import { link, type Route } from "../route";
import type { Waiting } from "../types";
import { Pending } from "../widgets";
import { Board } from "./board";
import { useDesk } from "./desk";
import { type Look, look, type View } from "./look";
import { Tally } from "./tally";

const POLL_MS = 3000;

function viewOf({ query }: Route): View {
  const list = (["doubts", "approvals", "alerts"] as const).find((each) => each === query.list);
  return { list, name: (list === "alerts" ? query.kind : query.tool) || undefined };
}

/** Says that nothing waits, or how to begin. It asks for the runs only until there is one. */
function Calm({ ticks }: { ticks: number }): VNode {
  const mayRead = useMay("read");
  const known = useRef(!mayRead);
  const begun = useLoad(
    async (signal) =>
      (known.current ||=
        (await get<{ runs: unknown[] }>(["runs"], { limit: 1 }, signal)).runs.length > 0),
    [],
    ticks,
  );
  if (begun.value === undefined) return <Pending of={begun} />;
  if (!begun.value) return <Welcome />;
  return (
    <p class="card">
      Nothing needs a person: no worker's call is in doubt, none awaits approval, and no alert
      stands. {mayRead && <a href={link("runs")}>See the runs</a>}
    </p>
  );
}

function Empty({ counts, view, ticks }: { counts: Waiting; view: View; ticks: number }): VNode {
  const { doubts, approvals, alerts } = counts;
  const hidden = !useMay("read") && (view.list === "alerts" || (!view.list && !view.name));
  if (!doubts.length && !approvals.length && !alerts.length) return <Calm ticks={ticks} />;
  return (
    <p class="card">
      {hidden && alerts.length
        ? "To see the alerts takes a token with the scope read."
        : "Nothing of this kind needs a person."}
    </p>
  );
}

export function Inbox({ route }: { route: Route }): VNode {
  const view = viewOf(route);
  const name = JSON.stringify(view);
  const mayRead = useMay("read");
  const [ticks, refresh] = useTicks(POLL_MS);
  const desk = useDesk(name, refresh);
  const last = (): Look | undefined => desk.listing as Look | undefined;
  const loaded = useLoad((signal) => look(view, mayRead, last(), signal), [desk.key], ticks);
  useMemo(() => desk.see(loaded.value), [loaded.value]);
  const seen = last();
  // The counts are the same in every view, so they stay while another one loads.
  const counts = useRef<Waiting>();
  counts.current = seen?.counts ?? counts.current;
  const cut = Object.keys(seen?.cut ?? {}).length > 0;
  return (
    <>
      <div class="ends">
        <h1>Needs a person</h1>
        {(view.list ?? view.name) && <a href={link("")}>Show everything</a>}
      </div>
      <Tally counts={counts.current} view={view} />
      <Board
        key={desk.key}
        desk={desk}
        status={
          <>
            <Pending of={{ ...loaded, value: seen }} />
            {cut && <p class="quiet">Not all are listed. Choose a tool, or decide these first.</p>}
          </>
        }
        empty={seen && !loaded.error && <Empty counts={seen.counts} view={view} ticks={ticks} />}
      />
    </>
  );
}
