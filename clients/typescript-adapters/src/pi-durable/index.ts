export type { GuardOptions } from "./guard.js";
export { OncelogStorage } from "./storage.js";
