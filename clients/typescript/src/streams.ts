// The text that a model or a tool emits as it comes, gathered into a few appends a second.
import { randomUUID } from "node:crypto";

import { Unreachable } from "./errors.js";
import { pause } from "./transport.js";
import type { NewEvent } from "./types.js";

const EVERY_MS = 250;
// Within an event's 16 MiB, even if each needs an escape.
const PIECE_CHARS_MAX = 2 ** 21;

/** One turn's or one attempt's. */
export class Stream {
  #text = "";
  #sending: Promise<void> | undefined;
  #rest: AbortController | undefined;
  #closed = false;

  constructor(
    private readonly append: (events: NewEvent[]) => Promise<unknown>,
    private readonly of?: { call: string; attempt: number },
  ) {}

  add(text: string): void {
    if (this.#closed) return;
    this.#text += text;
    this.#sending ??= this.#send();
  }

  /** Sends what is left. It never rejects: the answer that follows meets any fault itself. */
  close(): Promise<void> | undefined {
    this.#closed = true;
    this.#rest?.abort();
    return this.#sending;
  }

  async #send(): Promise<void> {
    let event: NewEvent | undefined;
    while (event ?? this.#text) {
      event ??= this.#takePiece();
      const lastTry = this.#closed;
      try {
        await this.append([event]);
        event = undefined;
      } catch (error) {
        // Later text must not follow a gap.
        if (lastTry || !(error instanceof Unreachable)) return void (this.#closed = true);
      }
      if (this.#closed) continue;
      await pause(EVERY_MS, (this.#rest ??= new AbortController()).signal).catch(() => undefined);
    }
    this.#sending = undefined;
  }

  #takePiece(): NewEvent {
    const text = this.#text.slice(0, PIECE_CHARS_MAX);
    this.#text = this.#text.slice(PIECE_CHARS_MAX);
    return { id: `stream:${randomUUID()}`, type: "stream.text", data: { text, ...this.of } };
  }
}
