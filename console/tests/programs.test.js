// Runs that wait, are cancelled, or meet a deploy.
import { test } from "node:test";
import { event, sees, serve } from "./harness.js";

const server = await serve();

test("a run's page gives its input, what it waits for and until when, and its cancel", async (t) => {
  await server.append("ticket", [event("run.started", { input: { order: "<b>41</b>" } })]);
  const epoch = await server.resume("ticket");
  const waits = {
    answer: { signal: "<i>reply</i>", until: "2099-01-02T03:04:05Z" },
    pause: { until: "2099-06-07T08:09:10Z" },
    go: { signal: "go" },
  };
  for (const [id, wait] of Object.entries(waits)) {
    await server.ask("ticket", "/calls", { epoch, id, tool: "w", input: {}, repeat: "safe", wait });
  }
  const page = await server.open(t, "#/runs/ticket");
  await sees(page, 'Step answer waits for the signal "<i>reply</i>", until 2099-01-02 03:04:05.');
  await sees(page, "Step pause sleeps until 2099-06-07 08:09:10.");
  await sees(page, 'Step go waits for the signal "go", with no deadline.');
  await page.getByText("Input: ").click();
  await sees(page.locator(".notice dd"), "<b>41</b>");

  await server.append("ticket", [event("cancel.requested", { reason: "Withdrawn" })]);
  await sees(page, /Asked to cancel at .*: Withdrawn/);
  await page.getByText("Step pause sleeps").waitFor({ state: "detached" });
});
