// The "Sent to the model" tab: the transcript at one model.request.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { get } from "../api";
import { Within } from "../content/opened";
import { counted, field, momentOf } from "../format";
import { pretty, whole } from "../json";
import { useLoad } from "../load";
import { replace, runLink, useKept } from "../route";
import type { Tab } from "../run/tab";
import { Copy, download } from "../take";
import { Exact, Long, Text } from "../text";
import type { Event } from "../types";
import { Virtual } from "../virtual";
import { Pending, When } from "../widgets";
import { Scene } from "./card";
import { MessageCard, messagesOf, Preamble } from "./messages";
import { callNow, firstRequest, pick, type Reading, requestUpTo, transcript } from "./record";

const FORMATS = ["anthropic", "openai-chat", "openai-responses", "gemini"];

function Body({ run, at, format }: { run: string; at: number; format: string }): VNode {
  const body = useLoad(
    async (signal) =>
      pretty(whole(await get<object>(["runs", run, "transcript"], { at, format }, signal))),
    [at, format],
  );
  const text = body.value;
  if (!text) return <Pending of={body} />;
  return (
    <>
      <div class="row">
        <Copy text={text} label="Copy body" />
        <button class="small" onClick={() => download(`${run}-${at}-${format}.json`, text)}>
          Download body
        </button>
      </div>
      <div class="scroller card" tabIndex={0} role="region" aria-label="Request body">
        <Exact.Provider value={true}>
          <Long text={text} diff={false} />
        </Exact.Provider>
      </div>
    </>
  );
}

/** The request that led to what the address picks, or else the last one, and which of these it is. */
async function requestFor(
  reading: Reading,
  seq?: number,
  call?: string,
): Promise<{ request?: Event; why?: string }> {
  const { event, intent } = await pick(reading, seq, call);
  if (!event || event.seq > reading.end) {
    const why = `The run had no such ${seq ? "event" : "call"} by #${reading.end}, so this is its last request.`;
    return { request: await requestUpTo(reading, reading.end), why: seq || call ? why : "" };
  }
  if (!intent) return { request: await requestUpTo(reading, event.seq) };
  const { turn, tool } = await callNow(reading, intent.id);
  return {
    request: await requestUpTo(reading, turn ?? intent.seq),
    why: turn
      ? `The model answered this request with the call of ${tool} at #${intent.seq}.`
      : `The program itself called ${tool}. This is the last request before that.`,
  };
}

export function Sent({ run, query, at, version, seq }: Tab): VNode {
  // A live run's later requests do not take the place of the one that is being read.
  const [openedAt, keep] = useKept("sent as of", 0);
  if (!openedAt) keep(version);
  const end = at ?? (openedAt || version);
  const sent = useLoad(
    async (signal) => {
      const reading = { run, end, signal };
      const { request, why } = await requestFor(reading, seq, query.call);
      const [previous, head] = await Promise.all([
        request && requestUpTo(reading, request.seq - 1),
        request && transcript(run, { at: request.seq, limit: 1 }, signal),
      ]);
      return { request, why, previous, head };
    },
    [end, seq, query.call],
  );
  const { request, why, previous, head } = sent.value ?? {};
  const after = sent.value && (request?.seq ?? 0);
  const later = useLoad(
    async (signal) =>
      (after !== undefined && (await firstRequest({ run, end, signal }, { after }))) || null,
    [after],
    version,
  );
  const scene = useMemo(() => ({ run, at }), [at]);
  if (!sent.value) return <Pending of={sent} />;

  const step = (to: Event | null | undefined, label: string): VNode | undefined => {
    if (!to) return;
    const moved = { seq: to.seq, at: at && Math.max(at, to.seq) };
    return <a href={runLink(run, { tab: "sent", ...moved, format: query.format })}>{label}</a>;
  };
  const next = later.error ? <Pending of={later} /> : step(later.value, "Next request");
  if (!request || !head) {
    return <div class="row quiet">The model had not been asked yet. {next}</div>;
  }
  return (
    <Scene.Provider value={scene}>
      <div class="row request">
        <span>
          Request <a href={runLink(run, { tab: "events", seq: request.seq, at })}>#{request.seq}</a>{" "}
          to <Text text={field(request.data, "model") || "the model"} />,{" "}
          <When {...momentOf(request)} />: {counted(head.total, "message")}
        </span>
        {step(previous, "Previous request")}
        {next}
        <select
          aria-label="Format"
          value={query.format ?? ""}
          onChange={(e) => replace(runLink(run, { ...query, format: e.currentTarget.value }))}
        >
          <option value="">as messages</option>
          {FORMATS.map((format) => (
            <option value={format}>as a body for {format}</option>
          ))}
        </select>
      </div>
      {(why || request.imported) && (
        <p class="quiet">
          <Text text={why ?? ""} />{" "}
          {request.imported && "It is rebuilt from an imported file, which may lack parts of it."}
        </p>
      )}
      {query.format ? (
        <Body run={run} at={request.seq} format={query.format} />
      ) : (
        <>
          <Preamble of={head} />
          <Virtual
            label="Messages"
            of={["sent", request.seq]}
            count={head.total}
            height={130}
            start="end"
            load={(...page) => messagesOf(run, request.seq, ...page)}
            draw={(told, index) => (
              <Within.Provider key={index} value={`sent ${request.seq} ${index}`}>
                <MessageCard
                  told={told}
                  standing={{
                    id: `${index}`,
                    aside: told.message.seq < 0 ? "inherited" : undefined,
                  }}
                />
              </Within.Provider>
            )}
          />
        </>
      )}
    </Scene.Provider>
  );
}
