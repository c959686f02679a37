// A run's heading: what it is, its figures, and what a reader must know first.
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { useCaller } from "../caller";
import { useLoad } from "../load";
import { link, runLink } from "../route";
import { Text } from "../text";
import type { Run } from "../types";
import { Badge, Chips, Failure, Pending } from "../widgets";
import { Chain, useChain } from "./chain";
import { titleOf } from "./family";
import { Notices } from "./notices";
import { Summary } from "./summary";
import { parentOf, type Tab } from "./tab";

const NEXT: Partial<Record<Run["cursor"]["next"], string>> = {
  wait_model: "waiting for the model",
  settle: "a doubt must be settled",
  run_tools: "a call may start",
  approve: "waiting for approval",
  wait_tools: "waiting for a call",
  cancel: "a cancel is due",
  call_model: "the model is next",
};

/** Where the run comes from and who has it. */
function Origins({ view }: { view: Run }): VNode {
  const { lease, agent, forked_from: origin } = view;
  const parent = parentOf(view);
  const { project, ...labels } = view.labels;
  if (!view.parent && parent.run) {
    delete labels.parent;
    delete labels.parent_call;
  }
  const facts = [agent?.model, lease && `held by ${lease.worker}`, NEXT[view.cursor.next]];
  return (
    <>
      {parent.run && (
        <a href={runLink(parent.run, { call: parent.call })} title={parent.run}>
          {parent.call ? "Its call in the parent" : "Its parent"}
        </a>
      )}
      {origin && (
        <a href={runLink(origin.run, { seq: origin.at })}>
          forked from <Text text={origin.run} /> #{origin.at}
        </a>
      )}
      {project && (
        <a class="project clip" href={link("runs", { project })} title={`Project ${project}`}>
          <bdi>
            <Text text={project} />
          </bdi>
        </a>
      )}
      {facts.map((fact) => fact && <span>{<Text text={fact} />}</span>)}
      <Chips labels={labels} />
    </>
  );
}

export function Heading(tab: Tab): VNode {
  const { run, view, at, version, digest } = tab;
  const chain = useChain(tab);
  const { search } = useCaller();
  // The digest of a long run comes late, or not at all.
  const early = useLoad((signal) => titleOf(run, signal), []);
  const title = (digest.value ? digest.value.title : early.value) || run;
  useEffect(() => void (document.title = `${title.slice(0, 80)} · oncelog`), [title]);
  const findings = chain.value?.findings.map(({ detail }) => detail).join("; ");
  const failed = [digest, chain].find(({ error }) => error);
  return (
    <header aria-busy={view.version !== (at ?? version)}>
      <div class="ends">
        <h1 class="clip" title={title}>
          <Text text={title} />
        </h1>
        <Badge state={view.outcome ?? view.status} />
      </div>
      <div class="about quiet">
        <Origins view={view} />
        {search && <a href={link("search", { run })}>Search this run</a>}
        <a href={runLink(run, { tab: "details", at })}>Download</a>
        <Chain of={chain} version={version} />
        {title !== run && (
          <span class="id">
            <Text text={run} />
          </span>
        )}
      </div>
      <Summary {...tab} />
      {findings && <Failure error={new Error(`The chain does not verify: ${findings}`)} />}
      {failed && <Pending of={failed} />}
      <Notices view={view} redaction={digest.value?.redaction} />
    </header>
  );
}
