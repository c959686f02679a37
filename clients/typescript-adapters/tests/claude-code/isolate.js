// Begins this process anew in a network namespace that has only loopback, with a clean environment.
// A file imports this before all else, so that its servers and Claude Code can reach nothing more.
import { networkInterfaces } from "node:os";

const INSIDE = "ONCELOG_TEST_ISOLATED";

if (!process.env[INSIDE]) {
  const kept = ["ONCELOG", "TMPDIR", "NODE_TEST_CONTEXT"].filter((name) => name in process.env);
  const env = {
    ...Object.fromEntries(kept.map((name) => [name, process.env[name]])),
    PATH: `${process.env.PATH}:/usr/sbin:/sbin`,
    LANG: "C.UTF-8",
    [INSIDE]: "1",
  };
  const asUser = process.geteuid() === 0 ? [] : ["--map-current-user", "--keep-caps"];
  const isolate = ["unshare", "--net", ...asUser, "sh", "-c", 'ip link set lo up && exec "$@"'];
  const self = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  process.execve("/usr/bin/env", ["env", ...isolate, "sh", ...self], env);
}

const reachable = Object.keys(networkInterfaces());
if (reachable.join() !== "lo") throw new Error(`the tests need loopback alone, not ${reachable}`);
