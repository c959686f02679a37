// One row of the timeline, with what befell it and its bar.
import type { VNode } from "preact";
import { compact, count, dollars, duration } from "../format";
import { runLink, useKept } from "../route";
import { Text } from "../text";
import { Badge, toneOf, When } from "../widgets";
import { Marks } from "./marks";
import { pricingOf } from "./selection";
import { lengthOf, type Span } from "./spans";

/** A call may have thousands of attempts. */
const PARTS_AT_FIRST = 12;
/** The kinds that the transcript shows. The others open as events. */
const SAID = ["turn", "message", "compaction"];

/** Where a bar begins and ends, from 0 to 100. */
export type Scale = (span: Span) => [from: number, to: number] | undefined;

interface Props {
  run: string;
  at?: number;
  span: Span;
  scale: Scale;
  rewound: (seq: number) => boolean;
}

function spent(span: Span): string {
  const pricing = pricingOf(span);
  if (!span.charge || !pricing) return "";
  if (pricing === "copy") return "counted in another run";
  const { input, output, dollars: sum } = span.charge;
  const price = pricing === "unpriced" ? "unpriced" : `${dollars(sum)} ${pricing}`;
  return input || output ? `${price} · ${compact(input)} in, ${compact(output)} out` : price;
}

function Line({ run, at, span, scale, rewound, part }: Props & { part?: boolean }): VNode {
  const { kind, name, detail, state, first, last } = span;
  const { seq, call } = first;
  const to = call && !part ? { call } : { tab: SAID.includes(kind) ? null : "events", seq };
  const ms = lengthOf(span);
  const bar = scale(span);
  return (
    <div class={part ? "span part" : "span"}>
      <When {...first} />
      <a class="clip" href={runLink(run, { ...to, at })}>
        <Marks redacted={span.redacted} rewound={!part && rewound(seq)} />
        <span class="kind">{kind}</span>{" "}
        <strong>
          <Text text={name} />
        </strong>{" "}
        <Text text={detail || spent(span)} />
      </a>
      <span class="state">{state && <Badge state={state} />}</span>
      <span class="length">{ms !== undefined && duration(ms)}</span>
      <span class="track">
        {bar && (
          <span
            class={`${kind === "turn" && state !== "error" ? "busy" : toneOf(state)} ${last ? "" : "open"}`}
            style={{ left: `${bar[0]}%`, width: `${bar[1] - bar[0]}%` }}
          />
        )}
      </span>
    </div>
  );
}

export function Row(props: Props & { chosen: boolean }): VNode {
  const { first, parts } = props.span;
  const [all, setAll] = useKept(`parts of ${first.seq}`, false);
  const shown = all ? parts : parts.slice(0, PARTS_AT_FIRST);
  return (
    <div class={props.chosen ? "stretch chosen" : "stretch"} data-key={first.seq}>
      <Line {...props} />
      {shown.map((span) => (
        <Line {...props} span={span} part />
      ))}
      {shown.length < parts.length && (
        <button onClick={() => setAll(true)}>Show {count(parts.length - shown.length)} more</button>
      )}
    </div>
  );
}
