// A card's choices, and the form that confirms one. All that the server can bring about is drawn
// in room that was there before.
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useCaller } from "../caller";
import { parse } from "../json";
import { Text } from "../text";
import { Failure } from "../widgets";
import { type Choice, choicesOf, mayDecide } from "./choices";
import { type Desk, type Draft, type Item, useRedraw } from "./desk";
import { Decision, Input, Json, Name } from "./parts";
import { decide, resend } from "./send";
import { receiptOf, Verdict } from "./verdict";
import { alertWords } from "./words";

const PROMPTS = { content: "Result, for the model (optional)", reason: "Reason (optional)" };

/** Why `text` is not JSON, if it is not. */
function faultOf(text: string): Error | undefined {
  try {
    parse(text);
  } catch (error) {
    return new Error(`This is not JSON: ${(error as Error).message}`);
  }
}

interface Props {
  desk: Desk;
  item: Item;
}

function Form({ desk, item, choice }: Props & { choice: Choice }): VNode {
  const { matter, draft, sent } = item;
  const redraw = useRedraw();
  const type = (name: keyof Draft, text: string): void => {
    draft[name] = text;
    redraw();
  };
  const input = choice.input && (draft.input ?? choice.input);
  const fault = input === undefined ? undefined : faultOf(input);
  const again = sent?.state === "unanswered";
  const ready = again || (item.open && !fault);
  const confirm = (): void => {
    if (again) resend(desk, [item]);
    else if (ready) decide(desk, [item], draft);
  };
  const receipt = receiptOf(item);
  return (
    <Decision confirm={confirm}>
      <p>
        <strong>
          {choice.label}:{" "}
          <Name text={matter.list === "alerts" ? alertWords(matter.group).title : matter.group} />
        </strong>{" "}
        in <Name text={matter.run} />. {choice.consequence}
      </p>
      {matter.list !== "alerts" && <Input call={matter.call} />}
      {choice.risk && <p class="note bad">{choice.risk}</p>}
      {input !== undefined && (
        <>
          <label>
            <span>Input to run instead, as JSON</span>
            <textarea
              rows={Math.min(input.split("\n").length + 1, 16)}
              spellcheck={false}
              readOnly={!item.open}
              value={input}
              onInput={(event) => type("input", event.currentTarget.value)}
            />
          </label>
          {fault ? <Failure error={fault} /> : <Json json={input.trim()} />}
        </>
      )}
      {choice.asks.map((name) => (
        <label>
          <span>{PROMPTS[name]}</span>
          <input
            autocomplete="off"
            readOnly={!item.open}
            value={draft[name] ?? ""}
            onInput={(event) => type(name, event.currentTarget.value)}
          />
        </label>
      ))}
      <div class="confirm">
        <button class={choice.risk ? "primary risky" : "primary"} aria-disabled={!ready}>
          {again ? "Send again" : `Confirm: ${choice.label.toLowerCase()}`}
        </button>
        <p role="status" class={`receipt ${receipt?.tone ?? ""}`}>
          {receipt && <Text text={receipt.words} />}
        </p>
      </div>
    </Decision>
  );
}

/** Lies over the choices once they are of no use. */
function Outcome({ item, choice }: { item: Item; choice?: Choice }): VNode {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const covered = box.current!.parentElement!.contains(document.activeElement);
    if (covered) box.current!.focus({ preventScroll: true });
  }, []);
  const own = item.sent?.state === "recorded" && choice;
  return (
    <div ref={box} tabIndex={-1} class={`outcome note ${own ? "good" : "warn"}`}>
      {own ? (
        <div>
          <strong>You decided: {own.label}.</strong> {own.consequence}
        </div>
      ) : (
        <Verdict item={item} />
      )}
    </div>
  );
}

export function Decide({ desk, item }: Props): VNode {
  const root = useRef<HTMLDivElement>(null);
  const redraw = useRedraw();
  const all = choicesOf(item.matter);
  const choices = mayDecide(useCaller(), item.matter.list) ? all : [];
  const choice = choices.find(({ label }) => label === item.draft.label);
  // Only a press moves the focus, and not a return to the page.
  const pressed = useRef(false);
  useLayoutEffect(() => {
    const form = pressed.current ? root.current!.querySelector("form") : null;
    pressed.current = false;
    form?.scrollIntoView({ block: "nearest" });
    form?.querySelector<HTMLElement>("textarea, input")?.focus();
  });
  const choose = (label?: string): void => {
    if (!item.open) return;
    item.draft.label = label;
    item.sent = undefined;
    pressed.current = true;
    redraw();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Escape" || !item.open) return;
    root.current!.querySelector<HTMLElement>("[aria-expanded=true]")?.focus();
    choose();
  };
  const covered = item.over && item.sent?.state !== "sending";
  return (
    <div ref={root} onKeyDown={onKeyDown}>
      <div class="choosing" aria-live="polite">
        <div class={covered ? "choices unlit" : "choices"}>
          {choices.map((each) => (
            <div>
              <button
                aria-expanded={each === choice}
                aria-disabled={!item.open}
                onClick={() => choose(each === choice ? undefined : each.label)}
              >
                {each.label}
              </button>
              <small>{each.consequence}</small>
            </div>
          ))}
          {choices.length < all.length && (
            <p class="quiet">To decide this takes a token with the scope approve.</p>
          )}
        </div>
        {covered && <Outcome item={item} choice={choice} />}
      </div>
      {choice && <Form key={choice.label} desk={desk} item={item} choice={choice} />}
    </div>
  );
}
