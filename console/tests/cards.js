// Steps on the cards of what needs a person.
import { button, sees } from "./harness.js";

export const cardOf = (page, run) =>
  page.getByRole("article").filter({ has: page.locator("header").getByText(run, { exact: true }) });

/** Brings a card into view, where it loads its evidence, and waits for these texts on it. */
export async function shows(card, ...texts) {
  await card.scrollIntoViewIfNeeded();
  for (const text of texts) await sees(card, text);
}

export async function fillIn(card, label, fields = {}) {
  await button(card, label).click();
  for (const [name, text] of Object.entries(fields)) await card.getByLabel(name).fill(text);
  return button(card, `Confirm: ${label.toLowerCase()}`);
}

export async function decide(card, label, fields) {
  await (await fillIn(card, label, fields)).click();
  await sees(card, `Recorded: ${label}.`);
}

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

/** Opens a page whose `poll()` skips to its next look at the counts. */
export async function watch(server, t, hash = "#/", options = {}) {
  const page = await server.open(t, "#/none", options);
  await page.clock.install();
  await page.goto(`${server.url}/${hash}`);
  const poll = () =>
    Promise.all([page.waitForResponse("**/v1/waiting"), page.clock.fastForward(3000)]);
  return Object.assign(page, { poll });
}

/** Where each card and each control that decides is on the screen. */
export const layoutOf = (page) =>
  page.locator("article, .choices button, form :is(input, button)").evaluateAll((all) =>
    all.map((each) => {
      const { x, y, width, height } = each.getBoundingClientRect();
      return [x, y, width, height].join(" ");
    }),
  );
