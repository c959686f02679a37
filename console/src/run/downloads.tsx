// Takes a run away. Each file has the server's own text, never JSON that was read and written again.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { get } from "../api";
import { members, whole } from "../json";
import { useLoad } from "../load";
import { download } from "../take";
import { Pending } from "../widgets";
import { type Exported, pagesOf } from "./pages";

async function lines(...lists: AsyncGenerator<Exported[]>[]): Promise<string> {
  let text = "";
  for (const list of lists) {
    for await (const page of list) for (const [, event] of members(page)) text += `${event}\n`;
  }
  return text;
}

interface Kind {
  name: string;
  suffix: string;
  about: string;
  read: (run: string, signal: AbortSignal) => Promise<string>;
}

const KINDS: Kind[] = [
  {
    name: "Export",
    suffix: "export.jsonl",
    about:
      "All that the hashes cover, and the run's files. Another store can import and verify it.",
    read: (run, signal) =>
      lines(pagesOf(run, "export", {}, signal), pagesOf(run, "export", { blobs: "true" }, signal)),
  },
  {
    name: "Events",
    suffix: "events.jsonl",
    about: "Every event, one on each line.",
    read: (run, signal) => lines(pagesOf(run, "events", {}, signal)),
  },
  {
    name: "Full transcript",
    suffix: "transcript.json",
    about: "Every message, with those that were compacted or rewound.",
    read: async (run, signal) =>
      whole(await get<object>(["runs", run, "transcript"], { full: "true" }, signal)),
  },
];

function Download({ run, kind }: { run: string; kind: Kind }): VNode {
  const [presses, setPresses] = useState(0);
  const saved = useLoad(
    async (signal) => {
      if (presses) download(`${run}.${kind.suffix}`, await kind.read(run, signal));
      return true;
    },
    [presses],
  );
  return (
    <li>
      <button onClick={() => setPresses(presses + 1)}>{kind.name}</button>
      <span class="quiet">{kind.about}</span>
      {presses > 0 && <Pending of={saved} />}
    </li>
  );
}

export function Downloads({ run }: { run: string }): VNode {
  return (
    <section class="card" aria-label="Download">
      <h2>Download the whole run</h2>
      <ul class="downloads">
        {KINDS.map((kind) => (
          <Download run={run} kind={kind} />
        ))}
      </ul>
    </section>
  );
}
