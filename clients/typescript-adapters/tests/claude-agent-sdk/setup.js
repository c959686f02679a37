// Imported before the SDK: it gets scratch directories, and no address but the tests' own servers.
import net from "node:net";

import { scratch } from "../../../typescript/tests/harness.js";

for (const name of Object.keys(process.env)) {
  if (/^(ANTHROPIC|CLAUDE|OTEL|XDG)|_proxy$/i.test(name)) delete process.env[name];
}
process.env.HOME = scratch();
process.env.TMPDIR = scratch();
process.env.CLAUDE_CONFIG_DIR = scratch();
process.env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1";

const { connect } = net.Socket.prototype;
net.Socket.prototype.connect = function (...words) {
  const [{ host }] = words.flat();
  if (host === "127.0.0.1") return connect.apply(this, words);
  process.exitCode = 1;
  throw new Error(`a test tried to connect to ${host}`);
};
