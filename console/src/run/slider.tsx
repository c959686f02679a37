// The slider through a run's seqs, and whether the page is following the run.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { count } from "../format";
import { replace, runLink } from "../route";
import type { Tab } from "./tab";

function Following({ run, query, at, latest, lost }: Tab & { lost?: Error }): VNode {
  return (
    <span class="following" role="status">
      {lost ? (
        <span class="lost" title={lost.message}>
          reconnecting…
        </span>
      ) : at ? (
        <a href={runLink(run, { ...query, at: null })}>Go to latest</a>
      ) : latest.status === "ended" ? (
        <span class="quiet">latest</span>
      ) : (
        <span class="live">live</span>
      )}
    </span>
  );
}

export function Slider(props: Tab & { lost?: Error }): VNode {
  const { run, query, at, version } = props;
  // The thumb moves at once and the address after a pause, since browsers limit its changes.
  const [held, setHeld] = useState<number>();
  const timer = useRef(0);
  // The address of an earlier move may arrive during the next.
  useEffect(() => {
    if (!timer.current) setHeld(undefined);
  }, [query]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const seq = held ?? at ?? version;
  const move = (to: number): void => {
    setHeld(to);
    clearTimeout(timer.current);
    const moved = { ...query, at: to < version ? to : null, seq: null, call: null, q: null };
    timer.current = setTimeout(() => {
      timer.current = 0;
      const href = runLink(run, moved);
      if (href === location.hash) setHeld(undefined);
      else replace(href);
    }, 100);
  };
  return (
    <div class={at ? "slider past" : "slider"}>
      <input
        type="range"
        aria-label="Seq"
        min={1}
        max={version}
        value={seq}
        onInput={(event) => move(event.currentTarget.valueAsNumber)}
      />
      {/* As wide as it can get, so that the track keeps its length under a drag. */}
      <span style={{ minWidth: `${2 * count(version).length + 5}ch` }}>
        #{seq} of {count(version)}
      </span>
      <Following {...props} />
    </div>
  );
}
