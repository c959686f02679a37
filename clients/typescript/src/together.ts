// Requests that are ready at one moment share an HTTP request, which costs more than what it holds.
import {
  type Connections,
  type Progress,
  type Reply,
  type Sending,
  TRY_AGAIN,
} from "./connections.js";
import { parse, stringify } from "./json.js";

interface Waiting {
  sending: Sending;
  progress: Progress;
  resolve: (reply: Reply) => void;
  reject: (error: unknown) => void;
}

// Few enough that the server works on one group while this process prepares the next.
const GROUP_MAX = 16;
// Within the server's 64 KiB.
const GROUP_BYTES_MAX = 60_000;

export class Together {
  #group: Waiting[] = [];
  #bytes = 0;
  #underWay = 0;
  readonly #ended = (): void => void this.#underWay--;

  constructor(
    private readonly connections: Connections,
    /** There is another server, so what this one cannot serve is not put to it again. */
    private readonly oneOfSeveral: boolean,
  ) {}

  /** A request with no other under way goes at once, and so does a large one. */
  send(sending: Sending, progress: Progress): Promise<Reply> {
    const sent =
      this.#underWay === 0
        ? this.connections.send(sending, progress)
        : this.#join(sending, progress);
    this.#underWay++;
    sent.then(this.#ended, this.#ended);
    return sent;
  }

  #join(sending: Sending, progress: Progress): Promise<Reply> {
    const bytes = Buffer.byteLength(sending.body ?? "") + sending.path.length + 20;
    if (bytes > GROUP_BYTES_MAX / 4) return this.connections.send(sending, progress);
    return new Promise((resolve, reject) => {
      if (this.#bytes + bytes > GROUP_BYTES_MAX) this.#flush();
      if (this.#group.length === 0) setImmediate(() => this.#flush());
      this.#bytes += bytes;
      if (this.#group.push({ sending, progress, resolve, reject }) === GROUP_MAX) this.#flush();
    });
  }

  #flush(): void {
    const group = this.#group;
    this.#group = [];
    this.#bytes = 0;
    if (group.length <= 1) return group.forEach((one) => this.#sendAlone(one));
    this.#sendGroup(group).catch((error: unknown) => group.forEach(({ reject }) => reject(error)));
  }

  #sendAlone({ sending, progress, resolve, reject }: Waiting): void {
    this.connections.send(sending, progress).then(resolve, reject);
  }

  async #sendGroup(group: Waiting[]): Promise<void> {
    const requests = group.map(({ sending: { path, body } }) => {
      return `{"path":${JSON.stringify(path)},"body":${body as string}}`;
    });
    const first = group[0] as Waiting;
    const body = `{"requests":[${requests.join(",")}]}`;
    const sending = { ...first.sending, path: "/v1/together", body };
    const reply = await this.connections.send(sending, first.progress).catch((error: unknown) => {
      for (const { progress } of group) Object.assign(progress, first.progress);
      throw error;
    });
    if (this.oneOfSeveral && TRY_AGAIN.has(reply.status)) {
      return group.forEach(({ resolve }) => resolve(reply));
    }
    // One bad request spoils its group, and each must hear only of its own fault.
    if (reply.status !== 200) return group.forEach((one) => this.#sendAlone(one));
    const { replies } = parse(reply.text) as { replies: { status: number; body: unknown }[] };
    group.forEach((one, i) => {
      const { status, body: json } = replies[i] as (typeof replies)[number];
      // `outcome_unknown` also stands for a reply that did not fit into the group's.
      const away = status === 503 && (json as { code?: string }).code !== "outcome_unknown";
      if (status >= 500 && !(away && this.oneOfSeveral)) this.#sendAlone(one);
      else one.resolve({ status, headers: [], text: status === 200 ? "" : stringify(json), json });
    });
  }
}
