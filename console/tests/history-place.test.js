// The reader's place in a history: while it grows, after Back, and in a very long one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, button, event, sees, serve, used, user } from "./harness.js";
import { assertAt, assertInView, card, frames, list, scroll, settled, y } from "./reader.js";

const server = await serve("search = false");
const many = (name, length) => Array.from({ length }, (_, i) => user(`${name} ${i}.`));

test("the place holds in a live run, through a result above it, a compaction and a restart", async (t) => {
  const epoch = await server.resume("live");
  const call = used("slow", "build", {}, "A line.\n".repeat(6));
  await server.append("live", [user("Go."), ...call.slice(0, 4), ...many("Early", 60)], { epoch });
  const page = await server.open(t, "#/runs/live");
  await assertInView(page, card(page, "Early 59."));
  await server.append("live", [user("Followed.")]);
  await assertInView(page, card(page, "Followed."));

  await list(page).press("Home");
  await settled(page);
  await scroll(page, 700);
  const read = card(page, "Early 10.");
  const top = await y(read);
  await server.append("live", [call[4]], { epoch });
  await card(page, "A line.").waitFor();
  await assertAt(page, read, top);

  const through = (await server.last("live")).seq - 1;
  await server.append("live", [event("compaction", { through, summary: "So far." })], { epoch });
  await server.stop();
  await server.start();
  await server.append("live", many("Late", 50));
  await sees(page, `of ${(await server.last("live")).seq}`);
  await assertAt(page, read, top);
  await list(page).press("End");
  await assertInView(page, card(page, "Late 49."));
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("a request that is being read stays when the model is asked again", async (t) => {
  await server.append("asked", [user("One."), ...answer("Two.")]);
  const page = await server.open(t, "#/runs/asked?tab=sent");
  await sees(page, "Request #2");
  await server.append("asked", [user("Three."), ...answer("Four.")]);
  await sees(page, "Next request");
  await sees(page, "Request #2");
});

test("a call leads to its sub-agent and back, and Back returns to the same place", async (t) => {
  const epoch = await server.resume("spawner");
  const turn = used("sub", "delegate", { task: "A line.\n".repeat(14) + "x".repeat(100) }).slice(
    0,
    3,
  );
  await server.append("spawner", [...many("Before", 100), ...turn, ...many("After", 30)], {
    epoch,
  });
  await server.ask("spawner", "/calls/sub/child", { epoch, content: "Help." });

  const task = used("r1.1", "delegate", turn[1].data.input, "Helped.");
  task[1].data.provider_id = "toolu_1";
  const imported = { imported: true };
  await server.append("session", [...many("Before", 100), ...task, ...many("After", 30)], imported);
  const labels = { parent: "session", parent_call: "toolu_1" };
  await server.append("agent", [event("run.configured", { labels }), user("Help.")], imported);

  for (const run of ["spawner", "session"]) {
    const page = await server.open(t, `#/runs/${run}?seq=98`);
    await card(page, "delegate").getByRole("button", { name: "Show more" }).click();
    await scroll(page, 333);
    const link = card(page, "delegate").getByRole("link", { name: "Sub-agent" });
    await link.scrollIntoViewIfNeeded();
    await settled(page);
    const top = await y(link);
    await link.click();
    await sees(page.locator(".user"), "Help.");
    await page.getByRole("link", { name: `Go to its call in ${run}` }).click();
    await assertInView(page, page.locator(".chosen", { hasText: "delegate" }));
    await page.goBack();
    await sees(page.locator(".user"), "Help.");
    await page.goBack();
    await assertAt(page, link, top);
    await button(page, "Show less").waitFor();
  }
});

test("a run of 40,000 messages keeps a small document, and is read to both ends", async (t) => {
  for (let from = 1; from <= 40_000; from += 1000) {
    const batch = Array.from({ length: 1000 }, (_, i) => from + i);
    await server.append(
      "long",
      batch.map((n) => user(`Message ${n}.${"\nMore.".repeat(n % 4)}`)),
    );
  }
  const page = await server.open(t, "#/runs/long");
  const inView = async (n) => {
    await page.waitForFunction((text) => {
      const box = document.querySelector(".scroller")?.getBoundingClientRect();
      return [...document.querySelectorAll(".prose")].some((each) => {
        const { top } = each.getBoundingClientRect();
        return each.textContent.startsWith(text) && top >= box.top && top < box.bottom;
      });
    }, `Message ${n}.`);
    assert.ok((await page.locator("*").count()) < 1500);
  };
  await inView(1);
  await list(page).press("End");
  await inView(40_000);
  await server.append("long", [user("Message 40001.")]);
  await inView(40_001);
  await list(page).press("Home");
  await inView(1);

  await page.goto(`${server.url}/#/runs/long?seq=20001`);
  await inView(20_001);
  // Pages above are loaded and measured on the way up. What is in view moves only by the scroll.
  const topMessage = () =>
    list(page).evaluateHandle((box) => {
      const { top } = box.getBoundingClientRect();
      return [...box.querySelectorAll(".message")].find(
        (each) => each.getBoundingClientRect().bottom > top,
      );
    });
  const scrollUp = async (pixels) => {
    await list(page).evaluate((box, by) => (box.scrollTop -= by), pixels);
    await frames(page);
  };
  await settled(page);
  for (let step = 0; step < 12; step++) {
    const seen = await topMessage();
    const before = await y(seen);
    await scrollUp(500);
    await settled(page);
    const moved = (await y(seen)) - before;
    assert.ok(Math.abs(moved - 500) <= 2, `step ${step} moved it by ${moved}`);
  }

  // The same holds for a reader who outruns the server, and has a page's gap in view.
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/events?*", (route) => held.then(() => route.continue()));
  await scrollUp(
    await list(page).evaluate((box) => {
      const first = box.querySelector(".page").getBoundingClientRect().top;
      return box.getBoundingClientRect().top - first + 100;
    }),
  );
  await page.locator(".loading").first().waitFor();
  const seen = await topMessage();
  const before = await y(seen);
  release();
  await settled(page);
  const moved = (await y(seen)) - before;
  assert.ok(Math.abs(moved) <= 2, `the page above moved it by ${moved}`);

  await button(page, "verify the chain").click();
  await sees(page, "chain verifies");
});
