// What the reader has opened. In a list it outlasts scrolling away, and Back finds it as it was.
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import { useKept } from "../route";

/** Names the item that is being drawn. Outside any, what is opened is not kept. */
export const Within = createContext("");

export function useOpened<T>(name: string, initial: T): [T, (next: T) => void] {
  const within = useContext(Within);
  const kept = useKept(`${within}/${name}`, initial);
  const own = useState(initial);
  return within ? kept : own;
}

/** A disclosure that is kept so. Its inside is made only while it is open. */
export function Folded(props: {
  name: string;
  title: ComponentChildren;
  class?: string;
  open?: boolean;
  children: ComponentChildren;
}): VNode {
  const [open, setOpen] = useOpened(props.name, props.open ?? false);
  return (
    <details class={props.class} open={open} onToggle={(e) => setOpen(e.currentTarget.open)}>
      <summary>{props.title}</summary>
      {open && props.children}
    </details>
  );
}
