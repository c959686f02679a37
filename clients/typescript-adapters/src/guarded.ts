// What a guarded tool needs in any framework that runs its own loop.
import { type AnyTool, CancelRequested, NotDone, type Run } from "oncelog";

/** Whether the tool gives this error as proof that its request never left. */
export function neverLeft(error: unknown, { notDone = [] }: Pick<AnyTool, "notDone">): boolean {
  if (error instanceof NotDone) return true;
  if (typeof notDone === "function") return notDone(error);
  return notDone.some((type) => error instanceof type);
}

/**
 * The run's cancel, if it has one. After one step has heard it, the server takes new steps outside
 * a turn for the clean-up. A framework has none, so its adapter asks before it starts such a step.
 */
export async function cancelOf(run: Run): Promise<CancelRequested | undefined> {
  const { cancel } = await run.view();
  return cancel && new CancelRequested(run.id, cancel.reason);
}
