export type { ToolPolicy } from "./guard.js";
export { openSession, type Session, type SessionOptions } from "./session.js";
export { OncelogSessionStore, type StoreOptions } from "./store.js";
