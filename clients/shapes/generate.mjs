#!/usr/bin/env node
// Writes the clients' and the console's types and limits from the server's OpenAPI description.
//   generate.mjs           writes the files; needs `npm ci` in clients/typescript, for Prettier
//   generate.mjs --check   writes nothing, and fails if one of them is stale
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

import { declarations } from "./model.mjs";
import { CONSTANTS, SHAPES } from "./names.mjs";
import * as python from "./python.mjs";
import * as typescript from "./typescript.mjs";

const ROOT = new URL("../../", import.meta.url);
const prettier = createRequire(new URL("clients/typescript/", ROOT))("prettier");
const MARK = "Generated from the OpenAPI description by clients/shapes/generate.mjs. Do not edit.";

const allBut = (...names) => Object.keys(SHAPES).filter((name) => !names.includes(name));
const constants = ({ constant }, ...names) => names.map((name) => constant(name, CONSTANTS[name]));

const inPython = (about, body) => `# ${MARK}\n"""${about}"""\n\n${body}`;
const inTypeScript = (about, body) =>
  prettier.format(`// ${MARK}\n// ${about}\n${body}\n`, { parser: "typescript", printWidth: 100 });

const CONSOLES = ["Waiting", "Caller"];
const ofPython = declarations({
  // Requests are keyword arguments there, and a transcript is a plain dict.
  wanted: allBut("Message", "ToolCall", "Transcript", "TranscriptPage", "RecentRun", ...CONSOLES)
    .filter((name) => !SHAPES[name].input)
    .concat("NewEvent", "CallAnswer"),
  renamed: { CallAnswer: "Answer", Rewound: "Rewind", StoredBlob: "Blob" },
  loose: ["Agent", "Block", "Native"],
});
const ofTypeScript = declarations({
  wanted: allBut("Cut", ...CONSOLES),
  renamed: { Call: "CallView" },
});
const ofConsole = declarations({
  wanted: [
    ...["Alert", "Approval", "Doubt", "Event", "ListedRun", "Recovered"],
    ...["FoundCall", "SearchPage", "Stats", "TranscriptPage", ...CONSOLES],
  ],
  renamed: { RunView: "Run" },
});

const FILES = {
  "clients/python/oncelog/views.py": inPython(
    "The shapes of requests and replies. They are plain dicts, and a reply may have more fields.",
    python.types(ofPython),
  ),
  "clients/python/oncelog/_limits.py": inPython(
    "The server's limits.",
    constants(python, "ID_BYTES_MAX", "BATCH_EVENTS_MAX", "PAGE_ITEMS_MAX", "ERROR_BYTES_MAX").join(
      "",
    ),
  ),
  "clients/typescript/src/types.ts": await inTypeScript(
    "The JSON of the HTTP API, under the server's own names.",
    'import type { Json, JsonObject } from "./json.js";\n\n' +
      typescript.types(ofTypeScript, { any: "Json", object: "JsonObject" }),
  ),
  "clients/typescript/src/limits.ts": await inTypeScript(
    "What the server accepts.",
    constants(typescript, "PAGE_ITEMS_MAX", "ERROR_BYTES_MAX", "ANSWERS").join(""),
  ),
  "console/src/types.ts": await inTypeScript(
    "The replies that the console reads.\n",
    typescript.types(ofConsole, { any: "unknown", object: "Record<string, unknown>" }),
  ),
  "console/src/limits.ts": await inTypeScript(
    "What the server accepts.",
    constants(typescript, "ID_BYTES_MAX", "PAGE_ITEMS_MAX", "STATUSES").join(""),
  ),
};

for (const [name, text] of Object.entries(FILES)) {
  const file = new URL(name, ROOT);
  if (existsSync(file) && readFileSync(file, "utf8") === text) continue;
  if (process.argv.includes("--check")) {
    console.error(`${name} is stale: run clients/shapes/generate.mjs`);
    process.exitCode = 1;
  } else {
    writeFileSync(file, text);
  }
}
