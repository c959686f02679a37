// A run's title, and its children with the calls that began them.
import type { VNode } from "preact";
import { events, get } from "../api";
import { cost, count, tokens } from "../format";
import { importedChildren } from "../history/record";
import { type Loaded, useLoad } from "../load";
import { runLink, useKept } from "../route";
import { Text } from "../text";
import type { Run } from "../types";
import { Badge, Pending } from "../widgets";
import { noteOf, titleIn } from "./notes";
import { parentOf, type Tab } from "./tab";

const CHILDREN_AT_ONCE = 20;
/** A title is looked for among this many of a run's first messages. */
const FIRST_MESSAGES = 30;

export async function titleOf(run: string, signal: AbortSignal): Promise<string> {
  const first = await events(run, { type: "user.message", limit: FIRST_MESSAGES }, signal);
  return titleIn(first.map(noteOf)) ?? "";
}

export function useOffspring({ run, children }: Run): Loaded<string[]> {
  const labelled = useLoad(
    async (signal) => (await importedChildren({ run, signal })).map((child) => child.run),
    [],
  );
  return { ...labelled, value: labelled.value && [...new Set([...children, ...labelled.value])] };
}

function Child({ child, run, digest, version }: Tab & { child: string }): VNode {
  const title = useLoad((signal) => titleOf(child, signal), []);
  const loaded = useLoad((signal) => get<Run>(["runs", child], {}, signal), [], version);
  const view = loaded.value;
  const failed = [title, loaded].find(({ error }) => error);
  const call = view && parentOf(view).call;
  const began = call && digest.value?.spans.find(({ first }) => first.call === call);
  return (
    <li>
      <div class="ends">
        <a class="title" href={runLink(child)}>
          <Text text={title.value || child} />
        </a>
        {view ? <Badge state={view.outcome ?? view.status} /> : <span class="quiet">Loading…</span>}
      </div>
      <div class="about quiet">
        {call && (
          <a class="clip" href={runLink(run, { call })}>
            <Text text={`begun by ${began ? `${began.name} ${began.detail}` : `call ${call}`}`} />
          </a>
        )}
        {view && (view.usage_total.cost_usd !== 0 || tokens(view.usage_total) > 0) && (
          <span>cost {cost(view.usage_total)}</span>
        )}
        <span class="id">
          <Text text={child} />
        </span>
      </div>
      {failed && <Pending of={failed} />}
    </li>
  );
}

export function Children(tab: Tab): VNode {
  const [wanted, setWanted] = useKept("children", CHILDREN_AT_ONCE);
  const children = tab.offspring.value ?? tab.view.children;
  return (
    <section class="card" aria-label="Children">
      <h2>Children</h2>
      <Pending of={tab.offspring} />
      {tab.offspring.value?.length === 0 && <p class="quiet">It has none.</p>}
      <ul class="children">
        {children.slice(0, wanted).map((child) => (
          <Child key={child} {...tab} child={child} />
        ))}
      </ul>
      {children.length > wanted && (
        <button onClick={() => setWanted(wanted + CHILDREN_AT_ONCE)}>
          Show more ({count(children.length - wanted)} left)
        </button>
      )}
    </section>
  );
}
