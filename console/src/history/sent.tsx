// The "Sent to the model" tab: the transcript at the latest model.request.
import type { VNode } from "preact";
import { events, get, type Query } from "../api";
import { counted, field, ownTime, timestamp } from "../format";
import { pretty, whole } from "../json";
import { useLoad } from "../load";
import { replace, runLink } from "../route";
import { Exact, Long, Text } from "../text";
import type { Event } from "../types";
import { Pending } from "../widgets";
import { Messages, Preamble, transcript } from "./messages";
import type { Tab } from "../run/tab";

const FORMATS = ["anthropic", "openai-chat", "openai-responses", "gemini"];

/** One that `continues` is a later piece of a turn, and sent nothing. */
async function requests(
  run: string,
  range: Query,
  signal: AbortSignal,
): Promise<Event[]> {
  const found = await events(
    run,
    { ...range, type: "model.request", limit: 100 },
    signal,
  );
  return found.filter(({ data }) => data.continues !== true);
}

function Body({
  run,
  at,
  format,
}: {
  run: string;
  at: number;
  format: string;
}): VNode {
  const body = useLoad(
    async (signal) =>
      pretty(
        whole(
          await get<object>(
            ["runs", run, "transcript"],
            { at, format },
            signal,
          ),
        ),
      ),
    [at, format],
  );
  if (!body.value) return <Pending of={body} />;
  return (
    <div
      class="scroller card"
      tabIndex={0}
      role="region"
      aria-label="Request body"
    >
      <Exact.Provider value={true}>
        <Long text={body.value} diff={false} />
      </Exact.Provider>
    </div>
  );
}

export function Sent({ run, query, at, version }: Tab): VNode {
  const sent = useLoad(
    async (signal) => {
      const seq = at ?? version;
      const [[request, previous], [next]] = await Promise.all([
        requests(run, { before: seq + 1, order: "desc" }, signal),
        requests(run, { after: seq }, signal),
      ]);
      const head =
        request &&
        (await transcript(run, { at: request.seq, limit: 1 }, signal));
      return { request, previous, next, head };
    },
    [],
    at ?? version,
  );
  if (!sent.value) return <Pending of={sent} />;
  const { request, previous, next, head } = sent.value;
  const step = (to: Event | undefined, label: string): VNode | undefined =>
    to && (
      <a href={runLink(run, { tab: "sent", at: to.seq, format: query.format })}>
        {label}
      </a>
    );
  if (!request || !head) {
    return (
      <p class="quiet">
        The model had not been asked yet. {step(next, "Next request")}
      </p>
    );
  }
  return (
    <>
      <Pending of={sent} />
      <div class="row request">
        <span>
          Request{" "}
          <a href={runLink(run, { tab: "events", seq: request.seq })}>
            #{request.seq}
          </a>{" "}
          to <Text text={field(request.data, "model") || "the model"} /> at{" "}
          {timestamp(ownTime(request))}: {counted(head.total, "message")}
        </span>
        {step(previous, "Previous request")}
        {step(next, "Next request")}
        <select
          aria-label="Format"
          value={query.format ?? ""}
          onChange={(e) =>
            replace(runLink(run, { ...query, format: e.currentTarget.value }))
          }
        >
          <option value="">as messages</option>
          {FORMATS.map((format) => (
            <option value={format}>as a body for {format}</option>
          ))}
        </select>
      </div>
      {request.imported && (
        <p class="quiet">
          Rebuilt from an imported file, which may lack parts of the real
          request.
        </p>
      )}
      {query.format ? (
        <Body run={run} at={request.seq} format={query.format} />
      ) : (
        <>
          <Preamble of={head} />
          <Messages run={run} at={request.seq} total={head.total} start="end" />
        </>
      )}
    </>
  );
}
