// The servers of one store, and which of them a client keeps to.
import { Connections } from "./connections.js";
import { Together } from "./together.js";

export interface Server {
  url: string;
  connections: Connections;
  together: Together;
}

export class Servers {
  readonly all: readonly Server[];
  #current = 0;

  constructor(given: string | readonly string[], ca: Buffer | undefined) {
    const texts = [given].flat().join(",").split(",");
    this.all = texts.map((text) => {
      const url = URL.canParse(text) ? new URL(text) : undefined;
      if (url?.protocol !== "http:" && url?.protocol !== "https:") {
        throw new TypeError(`the server's URL must begin with http:// or https://, not "${text}"`);
      }
      const prefix = url.pathname.replace(/\/$/, "");
      const connections = new Connections(url.origin, prefix, ca);
      const together = new Together(connections, texts.length > 1);
      return { url: url.origin + prefix, connections, together };
    });
  }

  /** The current server, or the next that is not among `tried`. */
  pick(tried: readonly Server[]): Server {
    for (let index = this.#current; ; index++) {
      const server = this.all[index % this.all.length] as Server;
      if (!tried.includes(server)) return server;
    }
  }

  /** Requests that fail together move the client only once. */
  leave(server: Server): void {
    if (this.all[this.#current] === server) this.#current = (this.#current + 1) % this.all.length;
  }
}
