// Timing work, and doing much of it at once.
import { sleep } from "./processes.js";

export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export async function series(count, work) {
  const times = [];
  while (times.length < count) times.push(await timed(work));
  return times;
}

export async function sideBySide(count, clients, work) {
  let next = 0;
  const client = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: clients }, client));
}

/** The CPU that a server takes in a window in which it gets no request. */
export async function idle(server, seconds) {
  await server.quiet();
  const cpu = server.cpuUs();
  const ms = await timed(() => sleep(1000 * seconds));
  return { ms, cpuMs: (server.cpuUs() - cpu) / 1000 };
}
