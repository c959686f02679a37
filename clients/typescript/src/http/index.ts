// A tool's own HTTP requests: the key goes with them, and what came of them is sorted for the log.
export { fetch, type FetchOptions, post } from "./fetch.js";
export { errorFor, type Refusal } from "./sorting.js";
