export type { ToolPolicy } from "./policies.js";
export { openSession, type Session, type SessionOptions } from "./session.js";
export { OncelogSessionStore, type StoreOptions } from "./store.js";
