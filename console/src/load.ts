// Hooks that fetch.
import { useEffect, useState } from "preact/hooks";

export interface Loaded<T> {
  value?: T;
  error?: Error;
  /** Loads it again, behind the last value. */
  retry?: () => void;
  /** A load that `retry` began is under way. */
  retrying?: boolean;
}

/**
 * Calls `load` when `key` changes, and shows nothing of another key meanwhile. A change of
 * `revision` loads again behind the last value, once any load under way is done, so that a fast
 * stream of revisions neither starves the view nor piles up requests.
 */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  key: unknown[],
  revision?: unknown,
): Loaded<T> {
  const name = JSON.stringify(key);
  const [state, setState] = useState<
    Loaded<T> & { name?: string; revision?: unknown; tries?: number }
  >({});
  const [tries, setTries] = useState(0);
  const [asked, setAsked] = useState(revision);
  if (asked !== revision && state.name === name && state.revision === asked) setAsked(revision);
  useEffect(() => {
    const abort = new AbortController();
    const done = (result: Loaded<T>): void => {
      if (abort.signal.aborted) return;
      setState((last) => ({
        value: last.name === name ? last.value : undefined,
        ...result,
        name,
        revision: asked,
        tries,
      }));
    };
    load(abort.signal).then(
      (value) => done({ value }),
      (error: Error) => done({ error }),
    );
    return () => abort.abort();
  }, [name, asked, tries]);
  const retry = (): void => setTries((count) => count + 1);
  if (state.name !== name) return { retry };
  return { value: state.value, error: state.error, retry, retrying: state.tries !== tries };
}

/** False while the tab is in the background, where it should hold no connection. */
export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = (): void => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return visible;
}

/** A number that grows every `ms` while the tab is visible, and a function that adds one now. */
export function useTicks(ms: number): [number, () => void] {
  const [ticks, setTicks] = useState(0);
  const tick = (): void => setTicks((count) => count + 1);
  const visible = useVisible();
  useEffect(() => {
    if (!visible) return;
    const timer = setInterval(tick, ms);
    return () => clearInterval(timer);
  }, [visible]);
  return [ticks, tick];
}
