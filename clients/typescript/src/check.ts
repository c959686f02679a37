// Replays a run against new code, with no effect and no write, and says what no longer fits.
import { readFile } from "node:fs/promises";
import { setImmediate as tick } from "node:timers/promises";

import type { Api } from "./api/index.js";
import * as errors from "./errors.js";
import { describe, quote } from "./errors.js";
import { type Check, Hold } from "./hold.js";
import { equal } from "./json.js";
import { local } from "./local.js";
import type { Handler } from "./pool.js";
import { Run } from "./run.js";
import type { Step } from "./steps.js";
import { type AnyTool, BadInput, checkInput } from "./tool.js";
import type { CallView } from "./types.js";

// Well within a request's 64 MiB.
const IMPORT_CHARS_MAX = 4 * 2 ** 20;

/** The handler does not fit the run. */
export class ReplayFailed extends errors.OncelogError {
  constructor(
    readonly run: string,
    readonly problems: string[],
    options?: ErrorOptions,
  ) {
    super([`run ${quote(run)} does not replay on this code:`, ...problems].join("\n- "), options);
  }
}

class Findings implements Check {
  readonly ids = new Set<string>();
  readonly problems = new Set<string>();
  readonly news: { what: string; step?: Step }[] = [];

  constructor(private readonly run: string) {}

  met(id: string): void {
    this.ids.add(id);
  }

  changed({ message }: Error): void {
    this.problems.add(message);
  }

  async open(call: CallView, tool: AnyTool | undefined): Promise<void> {
    if (call.next === "wait_child") return;
    try {
      if (!tool) throw new BadInput(`there is no tool named ${quote(call.tool)}`);
      await checkInput(tool, call.input);
    } catch (error) {
      if (!(error instanceof BadInput)) throw error;
      this.problems.add(`the open call ${quote(call.call)} no longer fits: ${error.message}`);
    }
  }

  missing(what: string, step?: Step): Error {
    this.news.push({ what, step });
    return new errors.Waiting(this.run, `has yet to make ${what}, and a check goes no further`);
  }

  /** `what` is a step of the log's that the replay has not met. */
  unmet(what: string, fault: string, call?: CallView): void {
    const twin = this.news.find(
      ({ step }) => step && step.tool.name === call?.tool && equal(step.input, call.input),
    );
    const [first] = this.news;
    if (twin) fault = `${twin.what} has the same tool and input. If it was renamed, name it back`;
    else if (first) {
      fault = `the replay stopped before it, at ${first.what}, which is new. Put that behind run.patched`;
    }
    this.problems.add(`${what}, and ${fault}`);
  }
}

// What a step throws as its stored outcome, or since the replay can go no further.
function endsWell(error: unknown): boolean {
  const { Waiting, CallError, CancelRequested, TimedOut, Failed, Unstorable } = errors;
  const kinds = [Waiting, CallError, CancelRequested, TimedOut, Failed, Unstorable];
  return kinds.some((kind) => error instanceof kind);
}

/**
 * Throws `ReplayFailed` unless `handler` can take over the run. It needs only the scope `read`,
 * and runs no tool, memo function or model. `log` may be the path of an export.
 */
export async function checkReplay(
  log: Api | string | URL,
  run: string,
  handler: Handler,
): Promise<void> {
  if (typeof log !== "string" && !(log instanceof URL)) return checkRun(log, run, handler);
  const lines = (await readFile(log, "utf8")).split("\n").filter((line) => line.trim());
  // Only a server can say what the events come to.
  const own = await local(":memory:");
  try {
    while (lines.length > 0) {
      let chars = 0;
      const past = lines.findIndex((line) => (chars += line.length) > IMPORT_CHARS_MAX);
      const part = lines.splice(0, past < 0 ? lines.length : past + 1);
      await own.importLines(part, { more: lines.length > 0 });
    }
    await checkRun(own, run, handler);
  } finally {
    await own.close();
  }
}

async function checkRun(log: Api, id: string, handler: Handler): Promise<void> {
  const view = await log.getRun(id);
  const findings = new Findings(id);
  const hold = new Hold(log, { ...view, settled: [] }, undefined, undefined, findings);
  let thrown: { cause: unknown } | undefined;
  try {
    await handler(new Run(hold));
  } catch (cause) {
    if (cause instanceof errors.Unreachable) throw cause;
    if (!endsWell(cause)) thrown = { cause };
  }
  // Steps that run side by side may lead on to others.
  do await hold.idle().then(() => tick());
  while (hold.busy);
  await hold.close();

  if (thrown) findings.problems.add(`the handler threw ${describe(thrown.cause)}`);
  else await findUnmet(log, id, view.version, findings);
  if (findings.problems.size > 0) throw new ReplayFailed(id, [...findings.problems], thrown);
}

async function findUnmet(log: Api, run: string, at: number, findings: Findings): Promise<void> {
  const skipped = "the replay has skipped it";
  for await (const call of log.calls(run, { at })) {
    if (call.turn !== undefined || call.inner || call.rewound) continue;
    if (findings.ids.has(call.call)) continue;
    if (call.next === "use_outcome" && call.state !== "done") continue;
    const { meta } = await log.getEvent(run, call.call);
    const name = typeof meta?.name === "string" ? meta.name : call.call;
    const fault =
      call.state === "done" ? skipped : `the program no longer has it. ${errors.wayOut(run, call)}`;
    findings.unmet(`the step ${quote(name)} (${call.tool}) is ${call.state}`, fault, call);
  }
  for await (const { id, data } of log.events(run, { type: "x.memo", before: at + 1 })) {
    if (!data.inner && !findings.ids.has(id)) findings.unmet(`${quote(id)} is stored`, skipped);
  }
}
