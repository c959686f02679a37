export { guard, type Guarded, type GuardOptions } from "./guard.js";
export type { ToolPolicy } from "./tools.js";
