// Loading for a card, which waits until the card is on the screen.
import type { RefObject } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { type Loaded, useLoad } from "../load";

export function useInView<T extends Element>(): [RefObject<T>, boolean] {
  const element = useRef<T>(null);
  const [inView, setInView] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((seen) => setInView(seen.at(-1)!.isIntersecting));
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, []);
  return [element, inView];
}

/** Loads when first `wanted`, and again if `revision` has changed when it is wanted. */
export function useLoadWhen<T>(
  wanted: boolean,
  load: (signal: AbortSignal) => Promise<T>,
  revision: string,
): Loaded<T | null> {
  const { current: asked } = useRef<{ revision?: string; changes: number }>({ changes: 0 });
  if (wanted) {
    if ((asked.revision ?? revision) !== revision) asked.changes++;
    asked.revision = revision;
  }
  const begun = asked.revision !== undefined;
  const loaded = useLoad(async (signal) => (begun ? load(signal) : null), [begun], asked.changes);
  return begun ? loaded : { value: null };
}
