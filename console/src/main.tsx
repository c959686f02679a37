// The page's frame: navigation, the token, and the view that the address names.
import { render, type VNode } from "preact";
import { useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, token } from "./api";
import { SignedIn, useCaller } from "./caller";
import { Charts } from "./charts/page";
import { CannotRead, Session, SignIn } from "./frame/session";
import { Inbox } from "./inbox/inbox";
import { Calls } from "./lists/calls";
import { Runs } from "./lists/runs";
import { Search } from "./lists/search";
import { useLoad } from "./load";
import { link, type Route, useRoute } from "./route";
import { RunPage } from "./run/page";
import type { Caller } from "./types";
import { Failure, IndexOff, Pending } from "./widgets";

const PAGES = [
  { page: "", title: "Needs a person", View: Inbox },
  { page: "runs", title: "Runs", View: Runs },
  { page: "calls", title: "Calls", View: Calls, indexed: true },
  { page: "search", title: "Search", View: Search, indexed: true },
  { page: "stats", title: "Charts", View: Charts, indexed: true },
];

function Page({ route }: { route: Route }): VNode {
  const caller = useCaller();
  const [error, retry] = useErrorBoundary() as [Error | undefined, () => void];
  if (error) return <Failure {...{ error, retry }} />;
  const decides = route.page === "" && caller.scopes.includes("approve");
  if (!caller.scopes.includes("read") && !decides) return <CannotRead caller={caller} />;
  if (route.page === "runs" && route.run) return <RunPage run={route.run} query={route.query} />;
  const found = PAGES.find(({ page }) => page === route.page);
  if (!found) return <h1>There is no such page</h1>;
  if (!found.indexed || caller.search) return <found.View route={route} />;
  return (
    <>
      <h1>{found.title}</h1>
      <IndexOff />
    </>
  );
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
        <Session caller={locked ? undefined : caller.value} />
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
