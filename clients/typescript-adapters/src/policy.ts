/** The options of the client's tools that a framework's tool can be given. */
export type PolicyName =
  | "repeat"
  | "keyTtlMs"
  | "approval"
  | "approvalTtlMs"
  | "notDone"
  | "once"
  | "probe"
  | "quietAfterMs"
  | "retry";
