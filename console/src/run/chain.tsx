// The server's check of a run's hashes.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { get } from "../api";
import { counted } from "../format";
import { type Loaded, useLoad } from "../load";
import { READ_UNASKED } from "./digest";
import type { Tab } from "./tab";

interface Verdict {
  ok: boolean;
  events: number;
  findings: { detail: string }[];
  redacted_count?: number;
}

export const REDACTION =
  "A redacted event keeps the hash of its first text. The chain shows that nothing else has changed, but not what was removed.";

/** Verifying reads the whole run, so by itself it is done only at first and after a redaction. */
export function useChain({ run, version, digest }: Tab): Loaded<Verdict | null> & {
  ask: () => void;
} {
  const [asked, setAsked] = useState(version <= READ_UNASKED ? 1 : 0);
  const [opened] = useState(version);
  const changed = Math.max(opened, digest.value?.redaction ?? 0);
  const verdict = useLoad(
    async (signal) => (asked ? get<Verdict>(["runs", run, "verify"], {}, signal) : null),
    [asked, changed],
  );
  return { ...verdict, ask: () => setAsked(asked + 1) };
}

export function Chain(props: { of: ReturnType<typeof useChain>; version: number }): VNode {
  const { value, error, ask } = props.of;
  let words = value === null || error ? "verify the chain" : "verifying…";
  if (value) {
    const behind = value.events < props.version ? ` to #${value.events}` : "";
    const but =
      value.redacted_count && `, but for ${counted(value.redacted_count, "redacted event")}`;
    words = value.ok ? `chain verifies${behind}${but ?? ""}` : "chain does not verify";
  }
  return (
    <button
      class={`badge ${value ? (value.ok ? "good" : "bad") : "plain"}`}
      title={value?.redacted_count ? REDACTION : "Check the run's hashes"}
      onClick={ask}
    >
      {words}
    </button>
  );
}
