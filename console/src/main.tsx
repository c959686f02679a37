// The page's frame: navigation, the token, and the view that the address names.
import { render, type VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, token } from "./api";
import { SignedIn } from "./caller";
import { Inbox } from "./inbox/inbox";
import { useLoad } from "./load";
import { link, type Route, useRoute } from "./route";
import { RunPage } from "./run/page";
import { Runs } from "./runs";
import { Search } from "./search";
import { Stats } from "./stats";
import type { Caller } from "./types";
import { Failure, Pending } from "./widgets";

const PAGES = [
  { page: "", title: "Needs a person", View: Inbox },
  { page: "runs", title: "Runs", View: Runs },
  { page: "search", title: "Search", View: Search },
  { page: "stats", title: "Charts", View: Stats },
];

function SignIn(): VNode {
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
      <p class="quiet">
        It is kept in this tab only. <code>oncelog token NAME --scopes read,approve</code> makes one
        that can read and decide.
      </p>
      <button class="primary">Sign in</button>
    </form>
  );
}

function Page({ route }: { route: Route }): VNode {
  const [error] = useErrorBoundary() as [Error | undefined, unknown];
  if (error) return <Failure error={error} />;
  if (route.page === "runs" && route.run) return <RunPage run={route.run} query={route.query} />;
  const View = PAGES.find(({ page }) => page === route.page)?.View;
  return View ? <View route={route} /> : <h1>There is no such page</h1>;
}

function App(): VNode {
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const [locked, setLocked] = useState(false);
  token.onRefused = () => setLocked(true);
  const caller = useLoad((signal) => get<Caller>(["caller"], {}, signal), []);
  const place = `${route.page}/${route.run ?? ""}`;
  useLayoutEffect(() => {
    const title = route.run ?? PAGES.find(({ page }) => page === route.page)?.title;
    document.title = title ? `${title} · oncelog` : "oncelog";
    const first = main.current?.querySelector<HTMLElement>(".search input") ?? main.current;
    first?.focus({ preventScroll: true });
  }, [place, caller.value]);
  return (
    <>
      <header class="top">
        <a class="brand" href={link("")}>
          <img src="icon.svg" alt="" />
          <span>oncelog</span>
        </a>
        <nav aria-label="Console">
          {PAGES.map(({ page, title }) => (
            <a href={link(page)} aria-current={page === route.page ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        {token.get() && <button onClick={() => token.set(null)}>Sign out</button>}
      </header>
      <main ref={main} tabIndex={-1}>
        {locked ? (
          <SignIn />
        ) : caller.value ? (
          <SignedIn.Provider value={caller.value}>
            <Page key={place} route={route} />
          </SignedIn.Provider>
        ) : (
          <Pending of={caller} />
        )}
      </main>
    </>
  );
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey) return;
  if ((event.target as Element).matches("input:not([type=range]), textarea, select")) return;
  event.preventDefault();
  const box = document.querySelector<HTMLElement>("[type=search]");
  if (box) box.focus();
  else location.hash = link("search");
});

render(<App />, document.body);
