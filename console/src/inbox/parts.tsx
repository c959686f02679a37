// What a card, its form and a row of the table all show.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { useMay } from "../caller";
import { spelled } from "../json";
import { Exact, Text } from "../text";
import type { Call } from "../types";
import { Value } from "../value";
import { RunName } from "../widgets";
import { cautionsOf } from "./words";

/** A name, with every character shown. */
export function Name({ text }: { text: string }): VNode {
  return (
    <Exact.Provider value={true}>
      <Text text={text} />
    </Exact.Provider>
  );
}

export function Json({ json }: { json: string }): VNode {
  return useMemo(
    () => (
      <div class="asked">
        <Exact.Provider value={true}>
          <Value json={json} />
        </Exact.Provider>
      </div>
    ),
    [json],
  );
}

export const Input = ({ call }: { call: Call }): VNode => <Json json={spelled(call, "input")} />;

export function Cautions({ call }: { call: Call }): VNode {
  return (
    <>
      {cautionsOf(call).map((caution) => (
        <p class="note warn">
          <Text text={caution} />
        </p>
      ))}
    </>
  );
}

/** A link to the run, for a token that may open it. */
export function RunOf({ run }: { run: string }): VNode {
  return useMay("read") ? (
    <RunName run={run} />
  ) : (
    <span class="id">
      <Text text={run} />
    </span>
  );
}

/** It keeps its room while it is off, so that its coming moves nothing. */
export function Overdue({ on }: { on?: boolean }): VNode {
  return <span class={on ? "badge warn" : "badge unlit"}>overdue</span>;
}
