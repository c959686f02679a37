// DBOS Transact on PostgreSQL.
import { packageVersion } from "../processes.js";
import { cluster, startPostgres } from "../stores/postgres.js";
import { job, tool } from "../tool.js";

export const settings = () =>
  `dbos ${packageVersion("@dbos-inc/dbos-sdk")}: one \`runStep\` for each step, and a connection ` +
  `for each run, on ${cluster()}.`;

export async function server(dir) {
  const { url, sql } = await startPostgres(dir);
  const results = "SELECT count(*) FROM dbos.operation_outputs WHERE function_name = 'tool'";
  return { config: { url }, stored: () => Number(sql(results)) };
}

export async function worker() {
  const { DBOS } = await import("@dbos-inc/dbos-sdk");
  const agent = DBOS.registerWorkflow(
    async (steps) => {
      const conversation = [];
      for (let i = 0; i < steps; i++)
        conversation.push(await DBOS.runStep(() => tool(i), { name: "tool" }));
      return conversation.length;
    },
    { name: "agent" },
  );
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: job.url,
    systemDatabasePoolSize: 40,
    runAdminServer: false,
    enableOTLP: false,
    logLevel: "warn",
  });
  await DBOS.launch(); // This also recovers pending workflows.

  return async (id, steps) => {
    const handle = job.resume
      ? DBOS.retrieveWorkflow(id)
      : await DBOS.startWorkflow(agent, { workflowID: id })(steps);
    return handle.getResult();
  };
}
