// The names that the clients give to parts of the description.
//
//   of      The schema that has this name, wherever it occurs.
//   as      What the name means, if that is not all of `of`.
//   base    The shape that it extends.
//   input   The caller writes it, so a value may be anything that turns into JSON.
import {
  always,
  data,
  field,
  flat,
  item,
  parameter,
  reply,
  request,
  schema,
  withFields,
  without,
} from "./description.mjs";

const named = (name) => ({ name });
const listOf = (items) => ({ type: "array", items });
const alike = (...names) => Object.fromEntries(names.map((name) => [name, { of: schema(name) }]));
const [text, count] = [{ type: "string" }, { type: "integer" }];

const [call, run] = [schema("Call"), schema("Run")];
const listed = item(reply("listRuns"), "runs");
const details = ["started_at", "active_at", "title", "sums"];
const fact = item(reply("listFacts"), "facts");
const ofWorkers = ["reason", "probe", "quiet_after_ms", "looked_after"];
const rows = ["TurnRow", "CallRow", "DoubtRow", "RunRow"];

const conversation = {
  ...alike("Labels", "Block", "Content", "Message", "Event"),
  Format: { as: { enum: schema("Format").enum.filter((format) => format !== "neutral") } },
  NewEvent: { of: schema("NewEvent"), as: flat(schema("NewEvent")), input: true },
  ToolDefinition: { of: schema("Tool"), input: true },
  Agent: { of: schema("Agent"), input: true },
  // Its other fields are the provider's.
  Native: { of: schema("Native"), as: { type: "object" } },
  ToolCall: { of: item(schema("Message"), "content").oneOf[1] },
  Transcript: { as: without(schema("Transcript"), "offset", "total") },
  TranscriptPage: { as: always(schema("Transcript"), "offset", "total"), base: "Transcript" },
  CutFigures: { as: always(reply("getTranscript"), "through", "tokens", "kept_tokens") },
  Cut: {
    as: { required: ["transcript"], properties: { transcript: { type: "object" } } },
    base: "CutFigures",
  },
};

const calls = {
  ...alike("Repeat", "CallState", "CallNext", "Owner"),
  Probed: { of: field(call, "probe") },
  ...alike("RetryPolicy", "Wait", "Cancel", "Watched"),
  Call: { of: call, as: without(call, "run") },
  Effect: { as: call, base: "Call" },
  Approval: { of: item(reply("listApprovals"), "calls"), base: "Call" },
  Doubt: { as: always(item(reply("listDoubts"), "calls"), "run"), base: "Call" },
  AskRequest: { of: request("ask"), input: true },
  Asked: { as: without(reply("ask"), "run"), base: "Call" },
  CallAnswer: { of: schema("Answer"), input: true },
  Answer: { as: without(schema("Answer"), "call", "key", "attempt", ...ofWorkers), input: true },
  Settlement: { as: without(data("ToolSettled"), "call"), input: true },
};

const runs = {
  ...alike("Status", "Cursor", "Usage", "Policy"),
  RunOutcome: { of: field(run, "outcome") },
  Lease: { of: field(run, "lease").oneOf[0] },
  Health: { of: field(run, "health") },
  Origin: { of: field(run, "forked_from") },
  RewoundPart: { of: field(run, "rewound").items },
  Rewinding: { of: field(run, "rewinding") },
  RunSummary: { as: without(listed, "project", "outcome", ...details) },
  ListedRun: { of: listed, base: "RunSummary" },
  RecentRun: { as: always(listed, ...details), base: "RunSummary" },
  RunView: {
    of: run,
    as: withFields(run, {
      kept_effects: { ...field(run, "kept_effects"), items: named("Effect") },
    }),
    base: "RunSummary",
  },
  Recovered: { as: without(schema("RecoveredRun"), "epoch"), base: "RunView" },
  Resumed: { of: schema("RecoveredRun"), base: "Recovered" },
  ResumeRequest: { of: request("resume"), input: true },
  Parting: { as: without(request("lease"), "epoch", "release"), input: true },
  AppendOptions: { as: without(request("append"), "events"), input: true },
  Receipt: { of: item(reply("append"), "events") },
  TranscriptKept: { of: field(reply("append"), "transcript_kept") },
  Appended: { as: withFields(reply("append"), { transcript: { type: "object" } }) },
  Alert: { of: item(reply("listAlerts"), "alerts") },
  Waiting: { of: reply("countWaiting") },
  Caller: { of: reply("caller") },
};

const features = {
  ...alike("Task"),
  ChildRequest: { of: request("spawn"), input: true },
  ClaimRequest: { of: request("claim"), input: true },
  On: { of: field(schema("TriggerFields"), "on") },
  Missed: { of: field(schema("TriggerFields"), "missed") },
  TriggerRequest: { of: schema("NewTrigger"), input: true },
  Trigger: { as: always(schema("Trigger"), "missed") },
  StoredBlob: { of: reply("putBlob") },
  Effects: { as: withFields(reply("listEffects"), { calls: listOf(named("Effect")) }) },
  Sourced: { of: schema("Fact"), as: always(without(schema("Fact"), "name"), "stale") },
  Fact: { as: always(fact, "name", "stale"), base: "Sourced" },
  FactFields: { as: without(data("FactRecorded"), "name", "value"), input: true },
  TaskFields: { as: without(data("TaskAdded"), "task", "title"), input: true },
  CanonicalTaskRequest: { of: request("putCanonicalTask"), input: true },
  CanonicalTask: { of: item(reply("listCanonicalTasks"), "tasks") },
};

// These two are in no route: `oncelog checkpoint` and `oncelog rewind` print them.
const commands = {
  Checkpoint: {
    as: {
      description: "All but `seq` need a directory. `secrets` are the files that were left out.",
      required: ["seq"],
      properties: { seq: count, tree: text, files: count, uploaded: count, secrets: listOf(text) },
    },
  },
  Rewound: {
    as: {
      required: ["to", "write", "remove", "kept_effects", "dry_run"],
      properties: {
        to: count,
        checkpoint: { ...count, description: "The seq of the checkpoint that was restored." },
        saved: { ...count, description: "The seq of the checkpoint of what it overwrote." },
        write: listOf(text),
        remove: listOf(text),
        secrets: { ...listOf(text), description: "Left alone, since they may hold secrets." },
        kept_effects: listOf(named("Effect")),
        dry_run: { type: "boolean" },
      },
    },
  },
};

const feed = {
  ...alike("RowFields", "Consumer", "Hit", "Sums", "CallKind", "FoundCall"),
  ...Object.fromEntries(rows.map((row) => [row, { of: schema(row), base: "RowFields" }])),
  Row: { of: schema("Row"), as: { oneOf: rows.map(named) } },
  FeedPage: { of: reply("feed") },
  SearchPage: { of: reply("search") },
  StatsRow: { of: item(reply("stats"), "rows"), base: "Sums" },
  Stats: { of: reply("stats") },
};

const admin = {
  Imported: { of: item(reply("importRuns"), "runs") },
  Erasure: { of: schema("Erasure") },
  RetentionRequest: { of: request("retention"), input: true },
  Retention: { of: reply("retention") },
  ScanRequest: { of: request("scan"), input: true },
  Found: { of: item(reply("scan"), "found") },
  ScanPage: { of: reply("scan") },
  RedactRequest: { of: request("redact"), input: true },
  RedactedEvent: { of: schema("RedactedEvent") },
  LeftPlace: { of: item(reply("redact"), "left") },
  Redaction: { of: reply("redact") },
  Backup: { of: reply("backup") },
  Finding: { of: item(schema("Verification"), "findings") },
  Verified: { of: schema("Verification") },
  Head: { of: reply("treeHead") },
  ConsistencyProof: { of: reply("proveConsistency") },
  InclusionProof: { of: reply("proveInclusion") },
};

export const SHAPES = {
  ...conversation,
  ...calls,
  ...runs,
  ...features,
  ...commands,
  ...feed,
  ...admin,
};

export const CONSTANTS = {
  ID_BYTES_MAX: schema("Id").maxLength,
  BATCH_EVENTS_MAX: field(request("append"), "events").maxItems,
  PAGE_ITEMS_MAX: parameter("limit").maximum,
  ERROR_BYTES_MAX: field(request("lease"), "error").maxLength,
  ANSWERS: field(schema("Answer"), "answer").enum,
  STATUSES: schema("Status").enum,
};
