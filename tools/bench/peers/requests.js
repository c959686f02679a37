// Events and requests that the sections share.
import { randomUUID } from "node:crypto";

import { sideBySide } from "./timing.js";

const IN_TOGETHER = 50;
const EVENTS_IN_BATCH = 1000;
export const HOUR_MS = 3_600_000;

export const event = (type, data, id = randomUUID()) => ({ id, type, data });

export const append = (server, run, events, epoch) =>
  server.json(`/v1/runs/${run}/events`, { events, epoch });

/** Gives the lease, which has `run` and `epoch`. */
export const resume = (server, run) =>
  server.json(`/v1/runs/${run}/resume`, { worker: "bench", ttl_ms: HOUR_MS });

export const release = (server, { run, epoch }) =>
  server.json(`/v1/runs/${run}/lease`, { epoch, release: true });

/** Appends `events(i)` to one run for each `i` below `count`, in large batches. */
export async function appendMany(server, { run, epoch }, count, events) {
  const all = Array.from({ length: count }, (_, i) => events(i));
  const size = Math.floor(EVENTS_IN_BATCH / all[0].length);
  for (let first = 0; first < count; first += size)
    await append(server, run, all.slice(first, first + size).flat(), epoch);
}

/** Makes the small append `[run, events] = batch(i)` for each `i` below `count`, many at a time. */
export async function appendToMany(server, count, batch) {
  await sideBySide(Math.ceil(count / IN_TOGETHER), 8, async (group) => {
    const first = IN_TOGETHER * group;
    const requests = Array.from({ length: Math.min(IN_TOGETHER, count - first) }, (_, i) => {
      const [run, events] = batch(first + i);
      return { path: `/v1/runs/${run}/events`, body: { events } };
    });
    const { replies } = await server.json("/v1/together", { requests });
    const refused = replies.find(({ status }) => status !== 200);
    if (refused) throw new Error(JSON.stringify(refused));
  });
}

/** The items under `name` in all the pages of a list. `target` may have a query. */
export async function listed(server, target, name) {
  const [items, first] = [[], `${target}${target.includes("?") ? "&" : "?"}limit=1000`];
  for (let from = ""; ;) {
    const page = await server.json(first + from);
    items.push(...page[name]);
    if (!page.cursor) return items;
    from = `&cursor=${encodeURIComponent(page.cursor)}`;
  }
}
