// How each of Claude Code's tools is guarded.
import { type AnyTool, tool } from "oncelog";

type Shared = "approval" | "approvalTtlMs" | "edits" | "once" | "probe" | "quietAfterMs";

export interface ToolPolicy extends Pick<AnyTool, Shared> {
  /** Default: `unsafe`. There is no `keyed`, since a hook cannot hand the tool a key. */
  repeat?: "safe" | "unsafe";
  /** Whether this error is the tool's own final answer. Any other leaves the call in doubt. */
  failed?(error: string): boolean;
  /** Whether this error proves that the request never left. */
  notDone?(error: string): boolean;
}

/** By the tool's name. `false` leaves a tool unguarded and unrecorded. */
export type ToolPolicies = Record<string, ToolPolicy | false>;

/** The tool was not started, or its request never left. */
export class NotRun extends Error {}

// These only read, keep the agent's own notes, or lead to tool uses that are guarded themselves.
const UNGUARDED = `Agent AskUserQuestion CronList EnterPlanMode ExitPlanMode Glob Grep ListAgents
  ListMcpResourcesTool Read ReadMcpResourceTool Skill StructuredOutput Task TaskCreate TaskGet
  TaskList TaskUpdate TodoWrite ToolSearch WebFetch WebSearch`.split(/\s+/);

// A model changes these when it asks again, and the command's effect stays the same.
const BESIDE_THE_COMMAND = ["description", "run_in_background", "timeout"];

// From 124 up, a command was timed out or killed, or could not start.
const isOwnExit = (error: string): boolean => Number(/^Exit code (\d+)/.exec(error)?.[1]) < 124;

export function policyOf(policies: ToolPolicies = {}, name: string): ToolPolicy | false {
  const own = Object.hasOwn(policies, name) ? policies[name] : undefined;
  const policy = own ?? (UNGUARDED.includes(name) ? false : {});
  return policy && name === "Bash" ? { failed: isOwnExit, ...policy } : policy;
}

/** What the log has of a tool's input, and so what makes two uses equal. */
export function recordedInput(name: string, input: unknown): unknown {
  if (name !== "Bash") return input;
  const fields = Object.entries(input as object);
  return Object.fromEntries(fields.filter(([field]) => !BESIDE_THE_COMMAND.includes(field)));
}

/** A tool use runs once, so there is no retry: only the model can ask for another. */
export function toolOf(name: string, policy: ToolPolicy, run: AnyTool["run"]): AnyTool {
  const repeat = policy.repeat ?? "unsafe";
  return tool({ ...policy, name, repeat, notDone: [NotRun], retry: false, run });
}

/** Throws for a policy that no hook can honour. */
export function checkPolicies(policies: ToolPolicies = {}): void {
  for (const [name, policy] of Object.entries(policies)) {
    if (!policy) continue;
    if ((policy.repeat as string) === "keyed") {
      throw new TypeError(`the tool ${name} cannot be keyed: a hook cannot hand it the key`);
    }
    if ((policy as Partial<AnyTool>).retry) {
      throw new TypeError(`the tool ${name} cannot have retry: a hook cannot run it again`);
    }
    if (policy.notDone !== undefined && typeof policy.notDone !== "function") {
      throw new TypeError(`notDone of the tool ${name} must be a function of the error's text`);
    }
    toolOf(name, policy, () => undefined);
  }
}
