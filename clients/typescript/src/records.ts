// The steps that are one event each: memos, messages, patches and the like.
import { hasCode, quote, StepChanged, Unstorable } from "./errors.js";
import type { Hold } from "./hold.js";
import { equal, type Json, stored } from "./json.js";
import { idOf } from "./names.js";
import { storable } from "./outcomes.js";
import type { Content, Event } from "./types.js";

export class Records {
  readonly #patches = new Map<string, boolean>();

  constructor(private readonly hold: Hold) {}

  async find(id: string): Promise<Event | undefined> {
    const { api, run, signal } = this.hold;
    return api.getEvent(run, id, { signal }).catch((error: unknown) => {
      if (!hasCode(error, "no_such_event")) throw error;
      return undefined;
    });
  }

  /** `compute` is called only if the log has no such memo. */
  async memo(name: string, compute: (what: string) => unknown): Promise<Json> {
    const [id, inner] = [idOf("memo", name), this.hold.inner || undefined];
    const { progress, ahead, signal } = this.hold;
    progress.meet(id);
    const found = (await ahead.event("x.memo", id, signal)) ?? (await this.find(id));
    if (found) {
      ahead.noteEvent(found.type, found.seq);
      return found.data.value ?? null;
    }
    const what = `the memo ${quote(name)}`;
    const value = storable(await compute(what), what);
    try {
      return await this.#keep(id, "x.memo", { value, inner });
    } catch (cause) {
      if (!hasCode(cause, "invalid", "too_large")) throw cause;
      throw new Unstorable(`${what} cannot be stored: ${cause.message}`, { cause });
    }
  }

  async say(name: string, content: Content): Promise<void> {
    const { hold } = this;
    const id = idOf("message", name);
    hold.progress.meet(id);
    try {
      if (await this.#place(id, "user.message", { content, inner: hold.inner || undefined }))
        return;
    } catch (error) {
      if (!hasCode(error, "id_conflict")) throw error;
    }
    // The same words are the same message, with `inner` or without.
    if (equal((await this.find(id))?.data.content, stored(content))) return;
    const change = new StepChanged(
      `the message ${quote(name)} is in the log with other words. Keep the old ones for such ` +
        "runs behind `run.patched`, and put what varies between replays in a memo",
    );
    if (hold.check) hold.check.changed(change);
    else if (hold.lease) throw change;
  }

  async patched(name: string): Promise<boolean> {
    const { progress, resumed, lease } = this.hold;
    const known = this.#patches.get(name);
    if (known !== undefined) return known;
    // A run that has ended is past every point.
    const [id, value] = [idOf("patch", name), progress.caughtUp && !resumed.outcome];
    const found = await this.find(id);
    const kept = found?.data.value ?? (lease ? await this.#keep(id, "x.patch", { value }) : value);
    this.#patches.set(name, kept === true);
    return kept === true;
  }

  /** A replay finds the event there, in a run that has ended too. */
  async once(id: string, type: string, data: object): Promise<void> {
    await this.#place(id, type, data);
  }

  // Whether the log is known to have that very data.
  async #place(id: string, type: string, data: object): Promise<boolean> {
    const { hold } = this;
    const known = await hold.ahead.event(type, id, hold.signal);
    if (known && equal(known.data, stored(data))) {
      hold.ahead.noteEvent(type, known.seq);
      return true;
    }
    if (hold.lease) {
      const [receipt] = (await hold.append([{ id, type, data }])).events;
      if (receipt?.duplicate) hold.ahead.noteEvent(type, receipt.seq);
      return true;
    }
    const found = await this.find(id);
    if (!found) throw hold.missing(quote(id));
    hold.ahead.noteEvent(type, found.seq);
    return false;
  }

  // Gives the value that came first.
  async #keep(id: string, type: string, data: { value: Json; inner?: true }): Promise<Json> {
    try {
      await this.hold.append([{ id, type, data }]);
      return data.value;
    } catch (error) {
      if (!hasCode(error, "id_conflict")) throw error;
      return (await this.find(id))?.data.value ?? null;
    }
  }
}
