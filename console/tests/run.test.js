// A run's page around its conversation.
import { test } from "node:test";
import { answer, follow, reads, sees, serve, used, user } from "./harness.js";

const server = await serve();
await server.append("parcel", [user("Where is it?")]);

const texts = (page) => page.locator(".message :is(.prose, .result)");

test("a chain that does not verify is said to, with the server's finding", async (t) => {
  const page = await server.open(t);
  const json = { ok: false, events: 17, findings: [{ detail: "seq 3 has another hash" }] };
  await page.route("**/verify", (route) => route.fulfill({ json }));
  await page.goto(`${server.url}/#/runs/parcel`);
  await reads(page.getByRole("alert"), ["The chain does not verify: seq 3 has another hash"]);
});

test("the timeline has leases, attempts and probes, and leads to events and children", async (t) => {
  await server.leave("crash", { id: "mail", tool: "send" });
  const epoch = await server.resume("crash", "w2");
  const answers = [{ call: "mail", attempt: 1, answer: "done" }];
  await server.ask("crash", "/recover", { answers });
  const turn = used("sub", "delegate", {}).slice(0, 3);
  await server.append("crash", turn, { epoch });
  const { child } = await server.ask("crash", "/calls/sub/child", { epoch, content: "Help." });
  const page = await server.open(t, "#/runs/crash?tab=timeline");
  const kinds = "lease call attempt probe settled lease turn call attempt";
  await reads(page.locator(".span strong"), kinds.split(" "));
  await follow(page, "probe");
  await sees(page.locator(".chosen"), '"type": "tool.probe"');
  await follow(page, "children: 1");
  await follow(page, child);
  await reads(texts(page), ["Help."]);
});

test("a run is followed live and across a restart, but not while in the past", async (t) => {
  await server.append("live", [user("One."), user("Two.")]);
  const page = await server.open(t, "#/runs/live");
  await reads(texts(page), ["One.", "Two."]);
  await server.append("live", answer("Three."));
  await reads(texts(page), ["One.", "Two.", "Three."]);
  await server.stop();
  await sees(page, "No reply came from the server");
  await server.start();
  await server.append("live", [user("Four.")]);
  await reads(texts(page), ["One.", "Two.", "Three.", "Four."]);
  await page.getByRole("slider").press("Home");
  await reads(texts(page), ["One."]);
  await server.append("live", [user("Five.")]);
  await sees(page, "#1 of 7");
  await reads(texts(page), ["One."]);
  await server.ask("live", "/erase", { reason: "Asked for." });
  await sees(page.getByRole("alert"), "erased");
  await reads(texts(page), []);
});
