// Checks a value against a plain JSON Schema.
import type { SchemaDraft } from "@cfworker/json-schema";

import { stringify } from "./json.js";

// These only announce the fault that follows them.
const ENCLOSING = new Set(["properties", "items", "prefixItems", "allOf", "$ref"]);

// The validator writes into a schema, and knows no bigint.
const plain = (value: unknown): unknown => JSON.parse(stringify(value));

function draftOf({ $schema = "" }: { $schema?: string }): SchemaDraft {
  if ($schema.includes("draft-04")) return "4";
  return /draft-0[67]/.test($schema) ? "7" : "2020-12";
}

/** Where and how `value` does not fit. Empty if it does. */
export async function faultsOf(
  schema: object,
  value: unknown,
): Promise<{ path: string[]; message: string }[]> {
  const { Validator } = await import("@cfworker/json-schema");
  const { errors } = new Validator(plain(schema) as object, draftOf(schema)).validate(plain(value));
  const inner = errors.filter(({ keyword }) => !ENCLOSING.has(keyword));
  return (inner.length > 0 ? inner : errors).map(({ instanceLocation, error }) => ({
    path: instanceLocation.split("/").slice(1),
    message: error,
  }));
}
