// What a reader must know first: how a run ended, what stops it, what it waits for and was given.
import type { ComponentChildren, VNode } from "preact";
import { events } from "../api";
import { Folded } from "../content/opened";
import { field, timestamp } from "../format";
import { spelled } from "../json";
import { useLoad } from "../load";
import { runLink } from "../route";
import { Long, Text } from "../text";
import type { Call, Content, Event, Run } from "../types";
import { Blocks, Value } from "../value";
import { Pending, toneOf } from "../widgets";
import { lineOf } from "./notes";

/** One line, which opens to the whole. */
function Notice(props: { tone?: string; line: string; children?: ComponentChildren }): VNode {
  const title = <Text text={lineOf(props.line)} />;
  return (
    <Folded name="notice" class={`notice ${props.tone ?? "plain"}`} title={title}>
      {props.children ?? <Long text={props.line} />}
    </Folded>
  );
}

const ENDINGS = { completed: "Completed", failed: "Failed", cancelled: "Cancelled" };

function Ended({ event }: { event: Event }): VNode | null {
  const { data, actor, run, seq } = event;
  const outcome = data.outcome as keyof typeof ENDINGS;
  const [reason, content, value] = ["reason", "content", "value"].map((name) => field(data, name));
  const told = [reason, content, value].filter(Boolean).join(" · ");
  if (!told && outcome === "completed") return null;
  const line = `${ENDINGS[outcome]}${actor && outcome === "cancelled" ? ` by ${actor}` : ""}`;
  return (
    <Notice
      tone={toneOf(outcome)}
      line={told ? `${line}: ${told}` : `${line}, with no reason given`}
    >
      {reason && <Long text={reason} />}
      {content && <Blocks content={data.content as Content} />}
      {value && <Value json={spelled(data, "value")} />}
      <a href={runLink(run, { tab: "events", seq })}>Event #{seq}</a>
    </Notice>
  );
}

function Ending({ run, redaction }: { run: string; redaction?: number }): VNode {
  const query = { type: "run.ended", order: "desc", limit: 1 };
  const ended = useLoad((signal) => events(run, query, signal), [], redaction);
  return (
    <>
      <Pending of={ended} />
      {ended.value?.[0] && <Ended event={ended.value[0]} />}
    </>
  );
}

function waitOf({ call, wait }: Call): string {
  const until = wait?.until ? `until ${timestamp(wait.until)}` : "with no deadline";
  const what = wait?.signal ? `waits for the signal "${wait.signal}",` : "sleeps";
  return `Step ${call} ${what} ${until}.`;
}

export function Notices({ view, redaction }: { view: Run; redaction?: number }): VNode {
  const { cancel, error, over_budget: budget } = view;
  const waits = view.calls.filter(({ wait }) => wait).map(waitOf);
  const input = spelled(view, "input");
  const asked = cancel && `Asked to cancel at ${timestamp(cancel.at)}`;
  return (
    <div class="notices">
      {view.outcome && <Ending run={view.run} redaction={redaction} />}
      {error && <Notice tone="bad" line={`Its last worker gave it up: ${error}`} />}
      {budget && <Notice tone="warn" line={`Stopped by a budget: ${budget}`} />}
      {view.restored && (
        <Notice tone="warn" line="It was restored from a copy, so its new calls begin in doubt." />
      )}
      {cancel && (
        <Notice tone="warn" line={`${asked}${cancel.reason ? `: ${cancel.reason}` : "."}`} />
      )}
      {waits.length > 0 && (
        <Notice line={waits.length > 1 ? `${waits.length} waits: ${waits.join(" ")}` : waits[0]!}>
          <Long text={waits.join("\n")} />
        </Notice>
      )}
      {input && (
        <Notice line={`Input: ${input}`}>
          <Value json={input} />
        </Notice>
      )}
    </div>
  );
}
