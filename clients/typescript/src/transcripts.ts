// What the agent loop reads of a transcript: only what is new, or only its end.
import type { Api } from "./api/index.js";
import { copy, type Json, type JsonObject } from "./json.js";
import { PAGE_ITEMS_MAX } from "./limits.js";
import type { Appended, Message } from "./types.js";

/** The list that the model was last sent, from which the server leaves out what it can. */
export class LastSent {
  #mark = "";
  #items: Json[] = [];

  /** Gives the reply with its whole transcript, in a copy that the model's function may change. */
  async complete(append: (mark: string) => Promise<Appended>): Promise<Appended> {
    const [mark, earlier] = [this.#mark, this.#items];
    const reply = await append(mark);
    const { transcript, transcript_mark, transcript_kept: kept } = reply;
    if (!transcript || transcript_mark === undefined || !kept) return reply;
    const items = earlier.slice(0, kept.count).concat(transcript[kept.list] as Json[]);
    [this.#mark, this.#items] = [transcript_mark, items];
    const whole: JsonObject = { ...transcript, [kept.list]: copy(items) };
    return { ...reply, transcript: whole };
  }
}

/** The transcript's end, from the model's last message or somewhat before. */
export async function lastTurn(api: Api, run: string): Promise<Message[]> {
  for (let limit = 1; limit <= PAGE_ITEMS_MAX; limit *= 4) {
    const { messages, offset } = await api.transcript(run, { limit });
    if (offset === 0 || messages.some(({ role }) => role === "assistant")) return messages;
  }
  return (await api.transcript(run)).messages;
}
