// The Details tab: downloads, children and the whole view.
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { counted } from "../format";
import { whole } from "../json";
import { useKept } from "../route";
import { Value } from "../value";
import { Downloads } from "./downloads";
import { Children } from "./family";
import type { Tab } from "./tab";

export function Details(tab: Tab): VNode {
  const box = useRef<HTMLDivElement>(null);
  const [top, setTop] = useKept("details", 0);
  // Back returns to the child that was pressed, once the children are there.
  useLayoutEffect(() => box.current!.scrollTo(0, top), [tab.offspring.value?.length]);
  return (
    <div
      ref={box}
      class="scroller"
      tabIndex={0}
      role="region"
      aria-label="Details"
      onScroll={({ currentTarget }) => tab.offspring.value && setTop(currentTarget.scrollTop)}
    >
      <Downloads run={tab.run} />
      <Children {...tab} />
      <section class="card">
        <h2>The run's view after {counted(tab.view.version, "event")}</h2>
        <Value json={whole(tab.view)} />
      </section>
    </div>
  );
}
