// Redis with a sync before each reply, and a script as the fence.
import { checkStored, text } from "../figures.js";
import { freePort, HOST, output, start, until } from "../processes.js";

const APPEND = `
if redis.call('HGET', KEYS[1], 'epoch') ~= ARGV[1] then return redis.error_reply('fenced') end
local version = redis.call('HINCRBY', KEYS[1], 'version', 1)
return redis.call('XADD', KEYS[1] .. ':log', version .. '-0', 'e', ARGV[2])`;

export const settings = () =>
  `redis ${output("redis-server", ["--version"]).match(/v=(\S+)/)[1]}: \`appendfsync always\`, ` +
  "with no snapshots or rewrites. `redis-benchmark` calls a script that checks the epoch, counts " +
  "the version and adds to the run's stream.";

export async function appender(dir, clients) {
  const port = await freePort();
  start(dir, "redis-server", [
    ...["--bind", HOST, "--port", port, "--dir", dir, "--save", ""],
    ...["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", 0],
  ]);
  const at = ["-h", HOST, "-p", port];
  const cli = (...args) => output("redis-cli", [...at, ...args]);
  await until("Redis", () => cli("PING") === "PONG");
  // The keys are those that redis-benchmark makes of __rand_int__.
  const sumOverRuns = (call) => {
    const each = `local run = string.format('run:%012d', i) n = n + redis.call(${call})`;
    return Number(cli("EVAL", `local n = 0 for i = 0, 63 do ${each} end return n`, 0));
  };
  sumOverRuns("'HSET', run, 'epoch', 1");
  const append = ["EVALSHA", cli("SCRIPT", "LOAD", APPEND), 1, "run:__rand_int__", 1, text()];

  let [counted, windows] = [0, 0];
  // redis-benchmark exits 1 at the first error in a reply.
  function send(count) {
    const args = [...at, "--csv", "-r", 64, "-c", clients, "-n", count, ...append];
    const lines = output("redis-benchmark", args).split("\n");
    const [names, values] = [lines[0], lines.at(-1)].map((line) => line.slice(1, -1).split('","'));
    const figure = (name) => Number(values[names.indexOf(name)]);
    counted += count;
    windows++;
    return { perSecond: figure("rps"), p99Ms: figure("p99_latency_ms") };
  }
  // It takes a count and no time, so the last rate sets the count.
  let last = send(100 * clients);
  return {
    load: (seconds) => (last = send(Math.ceil(last.perSecond * seconds))),
    check: () =>
      checkStored(sumOverRuns("'XLEN', run .. ':log'"), counted, counted + windows * clients),
  };
}
