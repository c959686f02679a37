// Restate on one node.
import { once } from "node:events";
import fs from "node:fs";
import http2 from "node:http2";
import path from "node:path";

import { freePort, HOST, INSTALLED, packageVersion, start, until } from "../processes.js";
import { job, tool } from "../tool.js";

export const settings = () =>
  `restate ${packageVersion("@restatedev/restate-server")}: one node, whose log syncs by default, ` +
  "and one `ctx.run` for each step. Retries come after 50 ms.";

export async function server(dir) {
  const [node, admin, ingress, port] = [
    await freePort(),
    await freePort(),
    await freePort(),
    await freePort(),
  ];
  const data = path.join(dir, "restate");
  fs.writeFileSync(
    path.join(dir, "restate.toml"),
    `disable-telemetry = true
base-dir = ${JSON.stringify(data)}
listen-mode = "tcp"
bind-ip = "${HOST}"
bind-address = "${HOST}:${node}"
advertised-host = "${HOST}"
[admin]
bind-address = "${HOST}:${admin}"
disable-web-ui = true
[ingress]
bind-address = "${HOST}:${ingress}"
[default-retry-policy]
initial-interval = "50ms"
max-interval = "50ms"
max-attempts = 5000
`,
  );
  const binary = path.join(
    INSTALLED,
    `node_modules/@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`,
  );
  start(dir, binary, ["--no-logo", "-c", "restate.toml"], {
    env: { AWS_EC2_METADATA_DISABLED: "true" },
  });
  const config = { admin: `http://${HOST}:${admin}`, ingress: `http://${HOST}:${ingress}`, port };
  await until(
    "restate",
    async () =>
      (await fetch(`${config.admin}/health`)).ok &&
      (await fetch(`${config.ingress}/restate/health`)).ok,
  );
  async function stored() {
    const query = "SELECT count(*) AS n FROM sys_journal WHERE entry_type = 'Notification: Run'";
    const { rows } = await post(`${config.admin}/query`, { query }, { accept: "application/json" });
    return Number(rows[0].n);
  }
  return { config, stored };
}

async function post(url, body, headers) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  return response.json();
}

export async function worker() {
  process.env.RESTATE_LOGGING = "WARN";
  const restate = await import("@restatedev/restate-sdk");
  const agent = restate.service({
    name: "agent",
    handlers: {
      run: async (ctx, steps) => {
        const conversation = [];
        for (let i = 0; i < steps; i++) conversation.push(await ctx.run("tool", () => tool(i)));
        return conversation.length;
      },
    },
  });
  await once(
    http2.createServer(restate.createEndpointHandler({ services: [agent] })).listen(job.port, HOST),
    "listening",
  );
  if (!job.resume) {
    await until("registration", () =>
      post(`${job.admin}/deployments`, { uri: `http://${HOST}:${job.port}` }),
    );
    await until("ingress", async () => (await post(`${job.ingress}/agent/run`, 0)) === 0);
  }

  // Sending the same idempotency key again attaches to the running invocation.
  return (id, steps) => post(`${job.ingress}/agent/run`, steps, { "idempotency-key": id });
}
