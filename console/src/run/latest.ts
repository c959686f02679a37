// Follows a run live, by long polls: an EventSource could not send the token.
import { useEffect, useState } from "preact/hooks";
import { get, Refusal } from "../api";
import { type Loaded, useVisible } from "../load";
import type { Run } from "../types";

const WAIT_MS = 25_000;
/** A reply that is this late is taken for a connection that has died without a word. */
const LATE_MS = WAIT_MS + 15_000;
const BETWEEN_VIEWS_MS = 300;
const BETWEEN_TRIES_MS = 2000;

const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

const isGone = (error: unknown): boolean =>
  error instanceof Refusal && /^(erased|no_such_run|forbidden)$/.test(error.code);

/** The run's latest view. With an error too, it is the last that came before the server was lost. */
export function useLatest(run: string): Loaded<Run> {
  const [latest, setLatest] = useState<Loaded<Run>>({});
  const [tries, setTries] = useState(0);
  const visible = useVisible();
  useEffect(() => {
    const abort = new AbortController();
    const inTime = (): AbortSignal => AbortSignal.any([abort.signal, AbortSignal.timeout(LATE_MS)]);
    const follow = async (): Promise<void> => {
      let lost = latest.error !== undefined;
      do {
        try {
          const value = await get<Run>(["runs", run], {}, inTime());
          setLatest({ value });
          // Whatever else failed meanwhile listens for this.
          if (lost) dispatchEvent(new Event("online"));
          lost = false;
          if (!visible) return;
          const next = { after: value.version, limit: 1, wait_ms: WAIT_MS };
          const woken = get(["runs", run, "events"], next, inTime());
          await Promise.all([woken, sleep(BETWEEN_VIEWS_MS)]);
        } catch (error) {
          if (abort.signal.aborted) return;
          lost = true;
          setLatest(({ value }) => ({
            value: isGone(error) ? undefined : value,
            error: error as Error,
          }));
          if (error instanceof Refusal && error.code === "erased") return;
          await sleep(BETWEEN_TRIES_MS);
        }
      } while (visible && !abort.signal.aborted);
    };
    void follow();
    return () => abort.abort();
  }, [visible, tries]);
  const retry = (): void => {
    setLatest({ ...latest, retrying: true });
    setTries(tries + 1);
  };
  return { ...latest, retry };
}
