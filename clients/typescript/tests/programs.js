// What the tests of pools and of long programs share.
import { fresh, until } from "./harness.js";

/** A pool on a label of its own. `add` begins a run for it, by default with a message. */
export const poolOn =
  (log) =>
  (t, handler, { client = log, labels = { pool: fresh() }, ...options } = {}) => {
    const [controller, errors] = [new AbortController(), []];
    const onError = (error, run) => errors.push([error.message, run]);
    const working = client.work(handler, {
      labels,
      signal: controller.signal,
      onError,
      ...options,
    });
    const stop = () => (controller.abort(), working);
    t.after(stop);
    async function add(events = [{ id: "m", type: "user.message", data: { content: "Go." } }]) {
      const id = fresh();
      await log.append(id, [{ id: "labels", type: "run.configured", data: { labels } }, ...events]);
      return id;
    }
    async function start(input) {
      const id = fresh();
      await log.start(id, { input, labels });
      return id;
    }
    return { add, start, stop, errors };
  };

/** Gives the open call whose `next` is that, once no worker holds the run. */
export const leftAt = (log, run, next) =>
  until(async () => {
    const { lease, calls } = await log.getRun(run);
    return !lease && calls.find((call) => call.next === next);
  }, `${run} to be left at ${next}`);

/** The text of each part that stands, once the run has ended. */
export async function standing(log, run) {
  const [parts, kept] = [new Map(), []];
  for await (const { type, part, text } of log.watch(run)) {
    if (type === "text") parts.set(part, (parts.get(part) ?? "") + text);
    if (type === "done") kept.push(parts.get(part));
  }
  return kept;
}

/** A tool whose `effects` are the inputs that it ran with. */
export function counted(name, fields) {
  const effects = [];
  return { name, effects, run: (input) => effects.push(input), ...fields };
}

export async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}
