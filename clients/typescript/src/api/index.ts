// One method for each route. A class has only one parent, so each subject extends the one before:
// base, runs, reads, programs, orchestration, rewinds, plans, feed, admin.
import { Admin } from "./admin.js";

export type { Abortable } from "./base.js";
export type { ConsumeOptions, FeedQuery } from "./consumer.js";
export type { CallsQuery, Grouping, SearchQuery, StatsQuery } from "./feed.js";
export type { StartOptions } from "./programs.js";
export type { Cut, EventsQuery, RunsQuery } from "./reads.js";

export class Api extends Admin {}
