// What the page of a run gives to each of its tabs.
import type { Loaded } from "../load";
import type { Route } from "../route";
import type { Run } from "../types";
import type { Summed } from "./digest";

export interface Tab {
  run: string;
  query: Route["query"];
  /** The run as it stood at the slider's seq. */
  view: Run;
  latest: Run;
  /** The slider's seq; absent while it follows the run. */
  at?: number;
  /** The latest seq. */
  version: number;
  /** The chosen event. */
  seq?: number;
  /** Whether a worker held it when it was opened. A list then starts at its end. */
  running: boolean;
  /** The summary and the timeline of `view`. */
  digest: Summed;
  /** The ids of its children, with those that an import named. */
  offspring: Loaded<string[]>;
}

/** An imported sub-agent or fork names its parent in labels. */
export const parentOf = ({ parent, parent_call, labels }: Run): { run?: string; call?: string } =>
  parent ? { run: parent, call: parent_call } : { run: labels.parent, call: labels.parent_call };
