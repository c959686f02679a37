// One sending of a request, over a kept connection. undici takes far less CPU than node:http.
import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";

import type { Dispatcher } from "undici";
import buildConnector from "undici/lib/core/connect.js";
import Client from "undici/lib/dispatcher/client.js";

export interface Reply {
  status: number;
  /** Names and values in turn. */
  headers: Buffer[];
  text: string;
  /** The body as it came, if it came alone. */
  bytes?: Buffer;
  /** In place of `text`, where that has been parsed already. */
  json?: unknown;
}

/** Overload, a database that is away, or a proxy whose server is. */
export const TRY_AGAIN = new Set([502, 503, 504]);

/** How far a sending got. */
export interface Progress {
  connected?: boolean;
  untrusted?: boolean;
}

export interface Sending extends Pick<Dispatcher.DispatchOptions, "path" | "method" | "headers"> {
  body: string | Uint8Array | undefined;
  signal: AbortSignal | undefined;
  /** How long the server may be silent. */
  timeoutMs: number;
  /** The time limit holds only until it is connected. */
  long: boolean;
}

// undici's own pool cannot end a connection that is still being made, or say why TLS failed.
interface Connection {
  client: Client;
  socket?: Socket;
  /** It is being made, or a reply is awaited. */
  busy?: boolean;
  timeoutMs: number;
}

// With no time limit, TCP still notices a machine that has gone.
const KEEP_ALIVE_MS = 30_000;
const IDLE_MS = 600_000;

export class Connections {
  readonly #origin: string;
  readonly #prefix: string;
  readonly #connect: ReturnType<typeof buildConnector>;
  readonly #all = new Set<Connection>();
  readonly #idle: Connection[] = [];

  constructor(origin: string, prefix: string, ca: Buffer | undefined) {
    this.#origin = origin;
    this.#prefix = prefix;
    this.#connect = buildConnector({ ca, timeout: 0, keepAliveInitialDelay: KEEP_ALIVE_MS });
  }

  send(sending: Sending, progress: Progress): Promise<Reply> {
    const { path, method, headers, body, signal, timeoutMs, long } = sending;
    signal?.throwIfAborted();
    // To a long request, a kept connection that has gone stale would look like a lost reply.
    const connection = (long ? undefined : this.#idle.pop()) ?? this.#open();
    connection.timeoutMs = timeoutMs;
    return new Promise((resolve, reject) => {
      const reply: Reply = { status: 0, headers: [], text: "" };
      const chunks: Buffer[] = [];
      const drop = (): void => this.#drop(connection);
      signal?.addEventListener("abort", drop);
      connection.client.dispatch(
        { path: this.#prefix + path, method, headers, body },
        {
          onConnect: () => {
            progress.connected = connection.busy = true;
            const [{ socket }, ms] = [connection, long ? 0 : timeoutMs];
            // A write restarts the timer, which costs less than to set it again.
            if (socket?.timeout !== ms) socket?.setTimeout(ms);
          },
          onHeaders: (status, headers) => {
            reply.status = status;
            reply.headers = headers;
            return true;
          },
          onData: (chunk) => chunks.push(chunk) > 0,
          onComplete: () => {
            signal?.removeEventListener("abort", drop);
            connection.busy = false;
            reply.bytes = Buffer.concat(chunks);
            reply.text = reply.bytes.toString();
            resolve(reply);
            if (long) queueMicrotask(drop);
            else this.#idle.push(connection);
          },
          onError: (error) => {
            signal?.removeEventListener("abort", drop);
            progress.untrusted = Boolean((connection.socket as TLSSocket)?.authorizationError);
            reject(error);
            queueMicrotask(drop);
          },
        },
      );
    });
  }

  /** Fails the sendings under way. A later one connects again. */
  close(): void {
    this.#idle.length = 0;
    for (const connection of this.#all) this.#drop(connection);
  }

  #open(): Connection {
    const client = new Client(this.#origin, {
      // The socket's timer serves instead: it is exact, and a slow upload does not trip it.
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: IDLE_MS,
      connect: (target, done) => {
        const socket = this.#connect(target, done);
        connection.socket = socket.setTimeout(connection.timeoutMs);
        connection.busy = true;
        socket.on("timeout", () => {
          if (connection.busy) socket.destroy(new Error("the server did not answer in time"));
        });
      },
    });
    const connection: Connection = { client, timeoutMs: 0 };
    this.#all.add(connection);
    return connection;
  }

  #drop(connection: Connection): void {
    this.#all.delete(connection);
    void connection.client.destroy();
    connection.socket?.destroy();
  }
}
