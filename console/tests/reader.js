// What the tests of a run's history share: reading its list as a person would.
import assert from "node:assert/strict";

export const list = (page) => page.getByRole("region", { name: "Messages" });
export const texts = (page) => page.locator(".message > .prose, .message .result > .mono");
export const card = (page, text) => page.locator(".message", { hasText: text });

/** A page is measured after a frame's callbacks, so only a later frame shows what was painted. */
export const frames = (page) =>
  page.evaluate(async () => {
    for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
  });

export async function settled(page) {
  await list(page).waitFor();
  do {
    await list(page).locator(".loading").first().waitFor({ state: "detached" });
    await frames(page);
  } while (await list(page).locator(".loading").count());
}

export async function scroll(page, pixels) {
  await list(page).evaluate((box, by) => (box.scrollTop += by), pixels);
  await frames(page);
  await settled(page);
}

export const y = (element) => element.evaluate((each) => each.getBoundingClientRect().top);

export async function assertInView(page, locator) {
  await locator.waitFor();
  await settled(page);
  const [box, top] = [await list(page).boundingBox(), await y(locator)];
  assert.ok(top >= box.y && top < box.y + box.height - 10, `${top} is not in ${box.y}+`);
}

export async function assertAt(page, locator, top) {
  await locator.waitFor();
  await settled(page);
  const moved = (await y(locator)) - top;
  assert.ok(Math.abs(moved) <= 2, `it moved by ${moved}`);
}

export const CLIPBOARD = { permissions: ["clipboard-read", "clipboard-write"] };
export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());
