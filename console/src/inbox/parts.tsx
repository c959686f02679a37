// What a card, its form and a row of the table all show.
import type { ComponentChildren, VNode } from "preact";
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

/**
 * A form that takes a press of its own. Opening one moves the focus into it and may scroll it under
 * the pointer, so the rest of a double click, or of a held Enter, would confirm what nobody has read.
 */
export function Decision(props: { confirm: () => void; children: ComponentChildren }): VNode {
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    props.confirm();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const types = event.target instanceof HTMLTextAreaElement;
    if (event.key === "Enter" && event.repeat && !types) event.preventDefault();
  };
  const onClick = (event: MouseEvent): void => {
    if (event.detail > 1) event.preventDefault();
  };
  return (
    <form class="decision" onSubmit={onSubmit} onKeyDown={onKeyDown} onClick={onClick}>
      {props.children}
    </form>
  );
}
