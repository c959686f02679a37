// What an empty store shows: commands that work as they are printed.
import type { VNode } from "preact";
import { useCaller } from "../caller";

/** A checkout has the program in build/, which is on nobody's PATH. */
const ONCELOG = 'PATH="$PATH:build" oncelog';

const quoted = (word: string): string =>
  /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export function Welcome(): VNode {
  const { name, prefix } = useCaller();
  const url = `--url ${quoted(new URL(".", location.href).href.slice(0, -1))}`;
  const run = (prefix.startsWith("-") ? "-- " : "") + quoted(`${prefix}hello`);
  return (
    <section class="card welcome">
      <h2>There are no runs yet</h2>
      <p class="quiet">
        Run these at the top of a checkout, or anywhere if oncelog is installed.
        {prefix && " This token sees only the runs under its prefix."}
      </p>
      {name !== null && (
        <>
          <p>
            First give the shell a token that has the scopes <code>read,write</code>:
          </p>
          <pre>{"printf 'Token: '; read -rs ONCELOG_TOKEN; export ONCELOG_TOKEN; echo"}</pre>
        </>
      )}
      <p>Begin a run by hand:</p>
      <pre>{`${ONCELOG} append ${url} ${run} user.message '{"content":"Hello."}'`}</pre>
      {!prefix && (
        <>
          <p>Import the histories that Claude Code, Codex and other agents keep on your machine:</p>
          <pre>{`${ONCELOG} import ${url}`}</pre>
        </>
      )}
      <p>
        See a worker killed and recovered, in a store of its own. Open the address that it prints:
      </p>
      <pre>
        {`${ONCELOG} demo --data demo-data\n${ONCELOG} serve --data demo-data --listen 127.0.0.1:0`}
      </pre>
    </section>
  );
}
