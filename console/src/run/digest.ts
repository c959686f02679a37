// A run summed up from its own events, so that it needs no index and holds for any seq.
import { useRef, useState } from "preact/hooks";
import { isRewound } from "../format";
import { type Loaded, useLoad } from "../load";
import type { Run } from "../types";
import { exactTime, type Note, noteOf, titleIn } from "./notes";
import { pagesOf } from "./pages";
import { type Span, spansOf } from "./spans";

/** What reads the whole run is done unasked only up to this many events. */
export const READ_UNASKED = 20_000;

export interface Digest {
  notes: Note[];
  spans: Span[];
  title?: string;
  /** From the first work to the last. It is `partial` if either of those has no exact time. */
  length?: { ms: number; partial: boolean };
  /** The seqs of the events that have lost some text. */
  redacted: number[];
  /** The seq of the latest redaction, after which what was loaded before is out of date. */
  redaction?: number;
  rewound: (seq: number) => boolean;
}

export interface Summed extends Loaded<Digest> {
  /** Present while a long run is left unread. */
  ask?: () => void;
}

/** A later settlement, redaction or note does not make a run longer. */
const WORK =
  /^(user\.|model\.(?!usage)|tool\.(intent|call|result)|lease\.began|run\.(started|ended))/;

function lengthOf(notes: Note[]): Digest["length"] {
  const end = notes.find(({ type }) => type === "run.ended")?.seq;
  const work = notes.slice(0, end).filter(({ type }) => WORK.test(type));
  const times = work.flatMap((note) => exactTime(note) ?? []).sort((a, b) => a - b);
  const ms = times.length > 1 ? times.at(-1)! - times[0]! : undefined;
  const partial = [work[0], work.at(-1)].some((note) => note && exactTime(note) === undefined);
  // A history that gives everything one time has not timed it.
  return ms === undefined || (!ms && work[0]!.imported) ? undefined : { ms, partial };
}

/** Adds to `notes` what they lack, through `last`. */
async function readOn(
  run: string,
  notes: Note[],
  last: number,
  signal: AbortSignal,
): Promise<void> {
  const known = notes.length;
  for await (const page of pagesOf(run, "export", { after: known, last }, signal)) {
    signal.throwIfAborted();
    if (known && page.some(({ type }) => type === "run.redacted")) {
      // It has changed events that were read before.
      notes.length = 0;
      return readOn(run, notes, last, signal);
    }
    notes.push(...page.map(noteOf));
  }
}

/** The digest of the run as `view` has it. Each event is read once, as far as `version`. */
export function useDigest(view: Run, version: number, needed: boolean): Summed {
  const [asked, setAsked] = useState(version <= READ_UNASKED);
  if (needed && !asked) setAsked(true);
  const read = useRef<Note[]>([]).current;
  const loaded = useLoad(
    async (signal): Promise<Digest | undefined> => {
      if (!asked) return undefined;
      await readOn(view.run, read, Math.max(version, view.version), signal);
      const notes = read.slice(0, view.version);
      return {
        notes,
        spans: spansOf(notes, view.calls),
        title: titleIn(read),
        length: lengthOf(notes),
        redacted: notes.filter((note) => note.redacted).map(({ seq }) => seq),
        redaction: read.findLast(({ type }) => type === "run.redacted")?.seq,
        rewound: (seq) => isRewound(view, seq),
      };
    },
    [asked],
    `${view.version} ${version}`,
  );
  return asked ? loaded : { ask: () => setAsked(true) };
}
