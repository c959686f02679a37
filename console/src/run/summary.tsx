// A run's figures. Each is a link to what it counts.
import type { VNode } from "preact";
import type { Query } from "../api";
import { compact, cost, count, counted, duration, tokens } from "../format";
import { runLink } from "../route";
import { Text } from "../text";
import type { Usage } from "../types";
import type { Digest } from "./digest";
import { lengthOf } from "./spans";
import type { Tab } from "./tab";
import { waitingIn } from "./waiting";

/** Its words, unless there is nothing to count; where it leads; and its tone. */
type Figure = [words: string | false | 0 | undefined, query: Query, tone?: string];

function workIn({ spans, length, redacted }: Digest): Figure[] {
  const calls = spans.filter(({ kind }) => kind === "call");
  const turns = spans.filter(({ kind }) => kind === "turn");
  const inState = (state: string, words: string, tone: string): Figure => {
    const found = calls.filter((call) => call.state === state).length;
    return [found && `${count(found)} ${words}`, { state }, tone];
  };
  const timed = calls.filter((call) => lengthOf(call));
  const [slowest] = timed.sort((a, b) => lengthOf(b)! - lengthOf(a)!);
  const errors = turns.filter(({ state }) => state === "error").length;
  const unknown = calls.length + turns.length > 0 && "duration unknown";
  return [
    [length ? `lasted ${length.partial ? "at least " : ""}${duration(length.ms)}` : unknown, {}],
    [counted(calls.length, "call"), { kind: "call" }],
    inState("failed", "failed", "bad"),
    inState("maybe_done", "in doubt", "warn"),
    inState("abandoned", "abandoned", "warn"),
    [slowest && `slowest ${duration(lengthOf(slowest)!)}: ${slowest.name}`, { order: "slowest" }],
    [turns.length && counted(turns.length, "turn"), { kind: "turn" }],
    [errors && counted(errors, "failed turn"), { kind: "turn", state: "error" }, "bad"],
    [
      redacted.length && counted(redacted.length, "redacted event"),
      { tab: "events", only: "redacted" },
      "warn",
    ],
  ];
}

function costOf(usage: Usage): string | false {
  if (cost(usage) === "unknown") return "cost unknown";
  return (usage.cost_usd !== 0 || tokens(usage) > 0) && cost(usage);
}

function spentIn(usage: Usage): Figure[] {
  const { estimated_turns: estimated, unpriced_turns: unpriced } = usage;
  return [
    [tokens(usage) && `${compact(tokens(usage))} tokens`, { kind: "turn", order: "tokens" }],
    [costOf(usage), { kind: "turn", order: "costliest" }],
    [estimated && counted(estimated, "estimated turn"), { kind: "turn", pricing: "estimated" }],
    [unpriced && counted(unpriced, "unpriced turn"), { kind: "turn", pricing: "unpriced" }, "warn"],
  ];
}

export function Summary({ run, at, view, latest, digest, offspring }: Tab): VNode {
  // The figures come together, so that none is pushed aside as the reader reaches for it.
  if (!digest.value && !digest.error && !digest.ask) {
    return <div class="figures quiet">Summing up…</div>;
  }
  const children = offspring.value?.length ?? view.children.length;
  const total = costOf(view.usage_total);
  const waiting = waitingIn(latest).length;
  const figures: Figure[] = [
    [waiting && `${count(waiting)} to decide`, { tab: "decide" }, "warn"],
    ...(digest.value ? workIn(digest.value) : []),
    ...spentIn(view.usage),
    [children && `${count(children)} ${children > 1 ? "children" : "child"}`, { tab: "details" }],
    [total !== costOf(view.usage) && total && `${total} with children`, { tab: "details" }],
  ];
  return (
    <ul class="figures" aria-label="Summary">
      {digest.ask && (
        <li>
          <button onClick={digest.ask}>Sum up the run</button>
        </li>
      )}
      {figures.map(([words, query, tone]) =>
        words ? (
          <li>
            <a class={tone} href={runLink(run, { tab: "timeline", ...query, at })}>
              <Text text={words} />
            </a>
          </li>
        ) : null,
      )}
    </ul>
  );
}
