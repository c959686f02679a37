// Writing to a run: events, leases, calls and their settlement.
import { randomUUID } from "node:crypto";

import { releaseOf } from "../lease.js";
import { path } from "../transport.js";
import type * as wire from "../types.js";
import { type Abortable, Base } from "./base.js";

export class Runs extends Base {
  /** Writes the batch whole or not at all, and resolves once it is on disk. */
  async append(
    run: string,
    events: readonly wire.NewEvent[],
    { signal, ...options }: wire.AppendOptions & Abortable = {},
  ): Promise<wire.Appended> {
    const body = { events, ...options };
    return this.transport.json({ path: path`/v1/runs/${run}/events`, body, signal });
  }

  /** Records an intent and asks for permission. Run the tool only if `execute` is true. */
  async ask(run: string, { signal, ...body }: wire.AskRequest & Abortable): Promise<wire.Asked> {
    return this.transport.json({ path: path`/v1/runs/${run}/calls`, body, signal });
  }

  /** Begins a lease, and recovers the run. */
  async resume(
    run: string,
    { signal, ...request }: wire.ResumeRequest & Abortable,
  ): Promise<wire.Resumed> {
    const body = { ...request, id: request.id ?? randomUUID() };
    return this.transport.json({ path: path`/v1/runs/${run}/resume`, body, signal });
  }

  async renew(run: string, epoch: number, { signal }: Abortable = {}): Promise<void> {
    await this.transport.json({ path: path`/v1/runs/${run}/lease`, body: { epoch }, signal });
  }

  async release(
    run: string,
    epoch: number,
    { signal, ...parting }: wire.Parting & Abortable = {},
  ): Promise<void> {
    const body = { epoch, ...releaseOf(parting) };
    await this.transport.json({ path: path`/v1/runs/${run}/lease`, body, signal });
  }

  /** Takes the `answers` of your own probes, and has the server run its own. */
  async recover(
    run: string,
    options: {
      answers?: wire.CallAnswer[];
      /** The server probes only these calls. Default: all that are in doubt. */
      calls?: string[];
    } & Abortable = {},
  ): Promise<wire.Recovered> {
    const { signal, ...body } = options;
    return this.transport.json({ path: path`/v1/runs/${run}/recover`, body, signal });
  }

  /** Says what became of a call in doubt, or supplies a value that was lost, as `oncelog settle` does. */
  async settle(
    run: string,
    call: string,
    { signal, ...settlement }: wire.Settlement & Abortable,
  ): Promise<wire.CallView> {
    return this.decide(run, "tool.settled", { call, ...settlement }, signal);
  }

  /** After a restore, lets the run's new calls start again. It needs the scope `approve`. */
  async trust(
    run: string,
    { signal, ...data }: { reason?: string } & Abortable = {},
  ): Promise<void> {
    await this.addEvent(run, "run.trusted", data, signal);
  }

  protected addEvent(
    run: string,
    type: string,
    data: object,
    signal?: AbortSignal,
  ): Promise<wire.Appended> {
    return this.append(run, [{ id: randomUUID(), type, data }], { signal });
  }

  protected async decide(
    run: string,
    type: string,
    data: object,
    signal?: AbortSignal,
  ): Promise<wire.CallView> {
    return (await this.addEvent(run, type, data, signal)).calls[0] as wire.CallView;
  }
}
