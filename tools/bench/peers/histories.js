// Made-up agent runs whose text is like prose and tool output. One seed gives the same runs.
export const RUN_EVENTS = 200;
/** It is among the first 20 words, and is no part of an event's structure. */
export const COMMON_WORD = "order";

const VOCABULARY = 200_000;
const HEAD = "the to of and a in is for it that with on this not be order as from was are".split(
  " ",
);
const SYLLABLES = [..."bcdfghlmnprstvw"].flatMap((first) => [..."aeiou"].map((x) => first + x));
const TOOLS = ["read", "bash", "edit", "grep", "fetch", "write", "query", "send_mail"];
const MODELS = ["model-large", "model-medium", "model-small"];
const TURNS = 32;
const [FIRST_DAY, DAYS] = [Date.UTC(2026, 0, 1), 90];

function wordAt(rank) {
  if (rank < HEAD.length) return HEAD[rank];
  let word = "";
  for (let rest = rank; rest > 0; rest = Math.floor(rest / SYLLABLES.length))
    word += SYLLABLES[rest % SYLLABLES.length];
  return word + ["", "n", "s", "ted", "ring", "tion"][rank % 6];
}

const WORDS = Array.from({ length: VOCABULARY }, (_, rank) => wordAt(rank));

/** No other text holds one of these, not even as part of a word, since none has a z. */
export const rareWord = (number) => `z${wordAt(VOCABULARY + number)}z`;

export class Writer {
  #state;

  constructor(seed) {
    this.#state = seed;
  }

  /** From 0 to 1, by Park and Miller's generator. */
  #random() {
    return (this.#state = (this.#state * 48271) % 2147483647) / 2147483647;
  }

  #below(count) {
    return Math.floor(this.#random() * count);
  }

  // By Zipf's law: the chance of the nth item is about 1/n of the first's.
  #zipf(items) {
    return items[Math.floor((items.length + 1) ** this.#random()) - 1];
  }

  #hex() {
    return this.#below(2 ** 31).toString(16);
  }

  #token() {
    const kind = this.#random();
    if (kind < 0.94) return this.#zipf(WORDS);
    if (kind < 0.97) return String(this.#below(100_000));
    if (kind < 0.99) return `src/${this.#zipf(WORDS)}/${this.#zipf(WORDS)}.py`;
    return this.#hex();
  }

  /** From a quarter of `typical` words to four times as many. JSON need escape none of it. */
  text(typical) {
    const length = Math.ceil(typical * 4 ** (2 * this.#random() - 1));
    return Array.from({ length }, () => this.#token() + (this.#below(12) ? "" : ".")).join(" ");
  }

  /** The run `number` of `runs`, with RUN_EVENTS events. Each of `planted` is in one result. */
  run(number, runs, planted) {
    const events = [];
    let at = FIRST_DAY + Math.floor((number / runs) * DAYS * 86_400_000);
    const add = (type, data) => {
      at += this.#below(4000);
      const id = `${this.#hex()}-${events.length}`;
      events.push({ id, type, data, meta: { at: new Date(at).toISOString() } });
      return id;
    };
    const begin = () => {
      add("model.request", {});
      add("model.output", { content: this.text(25) });
    };
    const done = (stop) => {
      const usage = { input: this.#below(5000), output: this.#below(800) };
      add("model.done", { stop, usage, cost_usd: (3 * usage.input + 15 * usage.output) / 1e6 });
    };

    const labels = { team: `team-${this.#below(10)}` };
    add("run.configured", { agent: { model: this.#zipf(MODELS) }, labels });
    const places = planted.map((word) => [word, this.#below(TURNS)]);
    for (let turn = 0; turn < TURNS; turn++) {
      if (turn % 11 === 0) add("user.message", { content: this.text(30) });
      begin();
      const call = add("tool.intent", { tool: this.#zipf(TOOLS), input: { text: this.text(6) } });
      done("tools");
      add("tool.call", { call });
      const words = places.filter(([, place]) => place === turn).map(([word]) => word);
      const content = [this.text(40), ...words, this.text(40)].join("\n");
      add("tool.result", {
        call,
        attempt: 1,
        outcome: this.#below(20) ? "done" : "failed",
        content,
      });
    }
    begin();
    done("end");
    add("run.ended", { outcome: "completed" });
    return events;
  }
}
