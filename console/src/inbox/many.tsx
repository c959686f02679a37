// A group as a table, to decide many of its items alike.
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { count, counted } from "../format";
import { Text } from "../text";
import { Time } from "../widgets";
import { type Choice, choicesOf } from "./choices";
import { type Desk, type Group, type Item, type Sent, useRedraw } from "./desk";
import { Cautions, Decision, Input, Name, Overdue, RunOf } from "./parts";
import { decide, resend } from "./send";
import { receiptOf, Verdict } from "./verdict";
import { isRoutine, standingOf } from "./words";

interface Props {
  desk: Desk;
  group: Group;
}

const chosenIn = ({ items }: Group): Item[] => items.filter((item) => item.selected && item.open);

function Row({ desk, item }: { desk: Desk; item: Item }): VNode {
  const { matter, sent } = item;
  const call = matter.list === "alerts" ? undefined : matter.call;
  const id = matter.list === "alerts" ? matter.alert.call : matter.call.call;
  const receipt = sent && receiptOf(item);
  const toggle = (): void => {
    item.selected = !item.selected;
    desk.changed();
  };
  return (
    <li id={`item-${item.key}`} tabIndex={-1}>
      <input
        type="checkbox"
        aria-label={`Select ${id ?? "the alert"} in ${matter.run}`}
        checked={item.selected && (item.open || !!sent)}
        disabled={!item.open}
        onChange={toggle}
      />
      <div>
        <RunOf run={matter.run} />
        <div class="row quiet">
          {id && (
            <span>
              <Text text={id} />
            </span>
          )}
          {matter.since && <Time at={matter.since} />}
          {matter.list === "doubts" && <Overdue on={matter.overdue && !item.over} />}
        </div>
        {matter.list === "doubts" && !matter.call.recorded && (
          <code class="key quiet" title="Its idempotency key">
            {matter.call.key}
          </code>
        )}
      </div>
      <div>
        {call && <Input call={call} />}
        {call && <Cautions call={call} />}
      </div>
      <div class="standing">
        {receipt && (
          <div class={`receipt ${receipt.tone}`}>
            <Text text={receipt.words} />
          </div>
        )}
        {item.finished && sent?.state !== "recorded" && <Verdict item={item} />}
        {call && item.open && <Text text={standingOf(call).reverse().join(" ")} />}
      </div>
    </li>
  );
}

const OUTCOMES: [Sent["state"], words: string, tone: string][] = [
  ["recorded", "recorded", "good"],
  ["refused", "not recorded", "bad"],
  ["unanswered", "with no answer", "warn"],
  ["sending", "being sent", "plain"],
];

/** How the decisions went. Each press on a figure goes to the next row that it counts. */
function Report({ desk, group }: Props): VNode {
  const presses = useRef(0);
  const batch = [...group.batch];
  const those = (state: Sent["state"]): Item[] => batch.filter(({ sent }) => sent?.state === state);
  const visit = (items: Item[]): void => {
    const { key } = items[presses.current++ % items.length]!;
    document.getElementById(`item-${key}`)?.focus();
  };
  return (
    <p role="status" class="row receipt">
      {OUTCOMES.filter(([state]) => those(state).length).map(([state, words, tone]) => (
        <button
          key={state}
          type="button"
          class={`badge ${tone}`}
          onClick={() => visit(those(state))}
        >
          {count(those(state).length)} {words}
        </button>
      ))}
      {those("unanswered").length > 0 && (
        <button type="button" class="badge busy" onClick={() => resend(desk, batch)}>
          Send those again
        </button>
      )}
    </p>
  );
}

function Form({ desk, group, choice }: Props & { choice: Choice }): VNode {
  const { draft } = group;
  const redraw = useRedraw();
  const chosen = chosenIn(group);
  const what = counted(chosen.length, group.list === "alerts" ? "alert" : "call");
  // The number vouches for the calls that were selected when it was typed, and for no others.
  const selection = chosen.map(({ key }) => key).join();
  const [vouched, setVouched] = useState({ selection, text: "" });
  const typed = vouched.selection === selection ? vouched.text : "";
  const careful = !!draft.reason?.trim() && typed.trim() === String(chosen.length);
  const ready = chosen.length > 0 && (careful || !choice.risk);
  const confirm = (): void => {
    if (!ready) return;
    for (const item of chosen) group.batch.add(item);
    decide(desk, chosen, draft);
  };
  const setReason = (text: string): void => {
    draft.reason = text;
    redraw();
  };
  return (
    <Decision confirm={confirm}>
      <p>
        <strong>
          {choice.label}: <Name text={group.name} />
        </strong>
        , for each that is selected above. {choice.consequence}
      </p>
      {choice.risk && (
        <p class="note bad">
          {choice.risk} That holds for each of them, so select only those that you have checked.
        </p>
      )}
      {choice.asks.includes("reason") && (
        <label>
          <span>{choice.risk ? "Reason: how you know, for the record" : "Reason (optional)"}</span>
          <input
            autocomplete="off"
            value={draft.reason ?? ""}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
        </label>
      )}
      {choice.risk && (
        <label>
          <span>Type how many calls may run again</span>
          <input
            autocomplete="off"
            inputMode="numeric"
            value={typed}
            onInput={(event) => setVouched({ selection, text: event.currentTarget.value })}
          />
        </label>
      )}
      <div class="confirm">
        <button class={choice.risk ? "primary risky" : "primary"} aria-disabled={!ready}>
          Confirm for {what}
        </button>
        <Report desk={desk} group={group} />
      </div>
    </Decision>
  );
}

export function Many({ desk, group }: Props): VNode {
  const { items, draft } = group;
  const rows = useRef<HTMLUListElement>(null);
  useLayoutEffect(() => rows.current!.scrollTo(0, group.scroll), []);
  // A changed input is for one call.
  const choices = choicesOf(items[0]!.matter).filter(({ input }) => !input);
  const choice = choices.find(({ label }) => label === draft.label);
  const open = items.filter((item) => item.open);
  const apart = open.filter((item) => !item.selected && !isRoutine(item.matter));
  const select = (wanted: (item: Item) => boolean): void => {
    for (const item of open) item.selected = wanted(item);
    desk.changed();
  };
  const choose = (label?: string): void => {
    draft.label = label;
    desk.changed();
  };
  return (
    <div class="card many">
      <div class="selecting">
        <button onClick={() => select((item) => item.selected || isRoutine(item.matter))}>
          Select all
        </button>
        <button onClick={() => select(() => false)}>Select none</button>
        <span>
          {count(chosenIn(group).length)} of {count(open.length)} selected.
          {apart.length > 0 && ` Select all leaves out ${count(apart.length)} with a warning.`}
        </span>
      </div>
      <ul ref={rows} onScroll={(event) => (group.scroll = event.currentTarget.scrollTop)}>
        {items.map((item) => (
          <Row key={item.key} desk={desk} item={item} />
        ))}
      </ul>
      <div class="choices">
        {choices.map((each) => (
          <div>
            <button
              aria-expanded={each === choice}
              onClick={() => choose(each === choice ? undefined : each.label)}
            >
              {each.label}
            </button>
            <small>{each.consequence}</small>
          </div>
        ))}
      </div>
      {choice && <Form key={choice.label} desk={desk} group={group} choice={choice} />}
    </div>
  );
}
