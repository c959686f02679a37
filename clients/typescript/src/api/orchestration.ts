// Approvals, children, claims, budgets and triggers.
import { randomUUID } from "node:crypto";

import { path } from "../transport.js";
import type * as wire from "../types.js";
import type { Abortable, Paged } from "./base.js";
import { Programs } from "./programs.js";

type Decision = { reason?: string; key?: string; hold?: number } & Abortable;

export class Orchestration extends Programs {
  /** The calls that await a person, across runs. */
  approvals({ signal, limit }: Paged = {}): AsyncGenerator<wire.Approval> {
    return this.list("/v1/approvals", "calls", { limit }, signal);
  }

  /**
   * Lets a call run; with `input`, on that in place of its own. `key` and `hold` are those of the
   * view that was looked at: if either has changed since, it is refused with `wrong_state`.
   */
  approve(
    run: string,
    call: string,
    { signal, ...fields }: { input?: unknown } & Decision = {},
  ): Promise<wire.CallView> {
    const decision = fields.input === undefined ? "approve" : "change";
    return this.decide(run, "tool.approval", { call, decision, ...fields }, signal);
  }

  refuse(
    run: string,
    call: string,
    { signal, reason, key, hold }: Decision = {},
  ): Promise<wire.CallView> {
    return this.decide(
      run,
      "tool.approval",
      { call, decision: "refuse", reason, key, hold },
      signal,
    );
  }

  /** Makes the attempt of an `intended` call as a child run, and gives that run's id. */
  async child(
    run: string,
    call: string,
    { signal, ...body }: wire.ChildRequest & Abortable,
  ): Promise<string> {
    const request = { path: path`/v1/runs/${run}/calls/${call}/child`, body, signal };
    return (await this.transport.json<{ child: string }>(request)).child;
  }

  /** Resumes one run that has work to do. Undefined if there is none within `wait_ms`. */
  async claim({
    signal,
    ...request
  }: wire.ClaimRequest & Abortable): Promise<wire.Resumed | undefined> {
    const body = { ...request, id: request.id ?? randomUUID() };
    return this.transport.json({ path: "/v1/claim", body, signal, waitMs: body.wait_ms });
  }

  /** Replaces the run's policy whole. Raising or dropping a budget needs the scope `approve`. */
  async setPolicy(run: string, policy: wire.Policy, { signal }: Abortable = {}): Promise<void> {
    await this.addEvent(run, "run.configured", { policy }, signal);
  }

  async setTrigger(
    name: string,
    { signal, ...body }: wire.TriggerRequest & Abortable,
  ): Promise<wire.Trigger> {
    return this.transport.json({ method: "PUT", path: path`/v1/triggers/${name}`, body, signal });
  }

  /** Its `next` due times count from `from`, else from now. */
  async trigger(
    name: string,
    { signal, from }: { from?: string } & Abortable = {},
  ): Promise<wire.Trigger> {
    return this.transport.json({ path: path`/v1/triggers/${name}`, query: { from }, signal });
  }

  triggers({ signal, limit }: Paged = {}): AsyncGenerator<wire.Trigger> {
    return this.list("/v1/triggers", "triggers", { limit }, signal);
  }

  async removeTrigger(name: string, { signal }: Abortable = {}): Promise<void> {
    await this.transport.json({ method: "DELETE", path: path`/v1/triggers/${name}`, signal });
  }
}
