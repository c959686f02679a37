// Signing in, and who is signed in.
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { token } from "../api";
import { ZONE } from "../format";
import { Text } from "../text";
import type { Caller } from "../types";
import { Failure } from "../widgets";

const MAKE_ONE = (
  <>
    <code>oncelog token NAME --scopes read,approve</code> makes one that can read and decide.
  </>
);

export function SignIn(): VNode {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    token.set(input.current!.value.trim());
  };
  return (
    <form class="card narrow" onSubmit={onSubmit}>
      <h1>This server needs a token</h1>
      {token.get() && <Failure error={new Error("The server does not know that token.")} />}
      <label>
        <span>Token</span>
        <input ref={input} type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" />
      </label>
      <p class="quiet">It is kept in this tab only. {MAKE_ONE}</p>
      <button class="primary">Sign in</button>
    </form>
  );
}

export function CannotRead({ caller }: { caller: Caller }): VNode {
  return (
    <section class="card narrow">
      <h1>This token cannot read</h1>
      <p>
        This page needs the scope <code>read</code>, and{" "}
        <strong>
          <Text text={caller.name ?? ""} />
        </strong>{" "}
        has only <code>{caller.scopes.join(",")}</code>. No scope implies another.
      </p>
      <p class="quiet">{MAKE_ONE}</p>
      <button class="primary" onClick={() => token.set(null)}>
        Use another token
      </button>
    </section>
  );
}

export function Session({ caller }: { caller?: Caller }): VNode {
  const reach = caller?.prefix ? ` · runs ${caller.prefix}…` : "";
  const may = `${caller?.scopes.join(", ")}${reach}`;
  return (
    <div class="session">
      <div>
        {caller?.name && (
          <span class="who clip" title={`Signed in as ${caller.name}: ${may}`}>
            <strong>
              <Text text={caller.name} />
            </strong>
            <Text text={` · ${may}`} />
          </span>
        )}
        <span class="zone" title="Times and days are those of this zone">
          <span>Times in </span>
          {ZONE}
        </span>
      </div>
      {token.get() && <button onClick={() => token.set(null)}>Sign out</button>}
    </div>
  );
}
