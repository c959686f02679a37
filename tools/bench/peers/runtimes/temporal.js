// Temporal's development server on SQLite. The variant "once" never retries an activity.
import fs from "node:fs";
import path from "node:path";

import { freePort, HOST, INSTALLED, output, start, until } from "../processes.js";
import { job, tool } from "../tool.js";

const WORKFLOW = `
import { proxyActivities } from "@temporalio/workflow";
export async function agent(steps, options) {
  const { tool } = proxyActivities(options);
  const goOn = (error) => {
    if (options.retry.maximumAttempts > 1) throw error;
    return "interrupted";
  };
  const conversation = [];
  for (let i = 0; i < steps; i++) conversation.push(await tool(i).catch(goOn));
  return conversation.length;
}`;

const DYNAMIC = [
  "frontend.enableServerVersionCheck=false",
  "history.transferProcessorMaxPollRPS=10000",
  "system.enableActivityEagerExecution=true",
];

export const settings = () =>
  `temporal ${output("temporal", ["--version"]).match(/Server ([\d.]+)/)[1]}: the development server, which is not its production ` +
  "setup, on SQLite's WAL with `synchronous=FULL`. One eager activity for each step, with the " +
  "queue's throttle lifted. Local activities are left out, since their results are stored only " +
  "when the workflow task ends, and not at each step.";

// Ahead of time, as in production, and once for all rounds.
let bundled;
async function bundle(dir) {
  const { DefaultLogger, bundleWorkflowCode } = await import("@temporalio/worker");
  const workflowsPath = path.join(dir, "workflow.js");
  fs.writeFileSync(workflowsPath, WORKFLOW);
  fs.symlinkSync(path.join(INSTALLED, "node_modules"), path.join(dir, "node_modules"));
  return (await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger("ERROR") })).code;
}

export async function server(dir) {
  bundled ??= await bundle(dir);
  fs.writeFileSync(path.join(dir, "bundle.js"), bundled);
  const port = await freePort();
  const args = [
    ...["server", "start-dev", "--headless", "--ip", HOST, "--port", port],
    ...["--db-filename", path.join(dir, "temporal.db")],
    ...["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"],
    ...DYNAMIC.flatMap((setting) => ["--dynamic-config-value", setting]),
  ];
  start(dir, "temporal", args, { env: { TEMPORAL_VERSION_CHECK_DISABLED: "1" } });
  const address = `${HOST}:${port}`;
  const { Client, Connection } = await import("@temporalio/client");
  async function connected(use) {
    const connection = await Connection.connect({ address, connectTimeout: 1000 });
    return use(connection).finally(() => connection.close());
  }
  await until("Temporal", () =>
    connected(({ workflowService }) => workflowService.describeNamespace({ namespace: "default" })),
  );

  const stored = (runs) =>
    connected(async (connection) => {
      const { workflow } = new Client({ connection });
      let results = 0;
      for (const id of runs) {
        // The worker may have died before its last runs began.
        const { events } = await workflow
          .getHandle(id)
          .fetchHistory()
          .catch(() => ({ events: [] }));
        results += events.filter((event) => event.activityTaskCompletedEventAttributes).length;
      }
      return results;
    });
  return { config: { address }, stored };
}

export async function worker() {
  const { Client, Connection } = await import("@temporalio/client");
  const { DefaultLogger, NativeConnection, Runtime, Worker } = await import("@temporalio/worker");
  Runtime.install({ logger: new DefaultLogger("WARN"), shutdownSignals: [] });
  const { address } = job;
  // A dead worker is noticed only by a timeout, so the kills use short ones.
  const timeout = job.lanes ? "30s" : "1s";
  const instance = await Worker.create({
    connection: await NativeConnection.connect({ address }),
    taskQueue: "bench",
    workflowBundle: { codePath: path.join(job.dir, "bundle.js") },
    activities: { tool },
    stickyQueueScheduleToStartTimeout: timeout,
  });
  instance.run();
  const client = new Client({ connection: await Connection.connect({ address }) });
  const retry = {
    initialInterval: "50ms",
    backoffCoefficient: 1,
    maximumAttempts: job.variant === "once" ? 1 : 100,
  };
  const options = { startToCloseTimeout: timeout, retry };

  return (id, steps) =>
    job.resume
      ? client.workflow.getHandle(id).result()
      : client.workflow.execute("agent", {
          taskQueue: "bench",
          workflowId: id,
          workflowTaskTimeout: timeout,
          args: [steps, options],
        });
}
