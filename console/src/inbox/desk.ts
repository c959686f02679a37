// The cards that a person has before them. The lists on the server change, but a card is added or
// taken away only when the person asks.
import { useLayoutEffect, useState } from "preact/hooks";
import { useKept } from "../route";
import { covers, type List, type Listing, type Matter } from "./matter";
import { isRoutine } from "./words";

/** A decision as far as it has been typed. With no `label`, its form is closed. */
export interface Draft {
  label?: string;
  content?: string;
  reason?: string;
  input?: string;
}

/** A decision that has left. `unanswered` means that it may or may not be in the log. */
export interface Sent {
  label: string;
  body: string;
  state: "sending" | "recorded" | "unanswered" | "refused";
  error?: Error;
}

let made = 0;

export class Item {
  readonly key = ++made;
  draft: Draft = {};
  sent?: Sent;
  selected = false;
  /** The list no longer has it. */
  left = false;
  /** The version from which, by the server's reply to a decision, it no longer waits. */
  endedAt?: number;

  constructor(public matter: Matter) {}

  get over(): boolean {
    return this.left || this.endedAt !== undefined;
  }

  /** Its decision is on its way, or can only be sent again. */
  get unsure(): boolean {
    return this.sent?.state === "sending" || this.sent?.state === "unanswered";
  }

  get open(): boolean {
    return !this.over && !this.unsure;
  }

  get finished(): boolean {
    return this.over && !this.unsure;
  }
}

/** The items of one tool in one list, or the alerts of one kind. */
export class Group {
  items: Item[] = [];
  /** How many of them have a card. */
  limit = 0;
  /** They are shown as a table, to decide many at once. */
  many = false;
  draft: Draft = {};
  /** Those that were decided from the table. */
  batch = new Set<Item>();
  scroll = 0;

  constructor(
    readonly list: List,
    readonly name: string,
  ) {}

  get rank(): number {
    if (this.list === "alerts") return this.name === "contradiction" ? 0 : 3;
    return this.list === "doubts" ? 1 : 2;
  }
}

/** How many cards a page begins with, over all its groups, and how many "Show more" adds. */
export const CARDS = 10;

export class Desk {
  readonly key = ++made;
  groups: Group[] = [];
  /** What has arrived, and has no card yet. */
  fresh: Matter[] = [];
  listing?: Listing;
  scroll = 0;
  #cleared: Item[] = [];
  /** Draws the desk again, if it is on the screen. Whoever changes it calls this. */
  changed = (): void => {};
  /** Called when something was sent, so that the lists are read without delay. */
  decided = (): void => {};

  get items(): Item[] {
    return this.groups.flatMap((group) => group.items);
  }

  /** Compares the cards with the server's lists. Only an empty desk takes new ones unasked. */
  see(listing = this.listing): void {
    if (!listing) return;
    this.listing = listing;
    const rest = new Map(listing.matters.map((matter) => [matter.id, matter]));
    for (const item of [...this.#cleared, ...this.items].filter(({ left }) => !left)) {
      const { id } = item.matter;
      const now = rest.get(id);
      // A call that is listed after its decision waits anew, as when it is held again at once.
      if (now && now.version < (item.endedAt ?? Infinity)) {
        // It was selected before this warning, so nobody has vouched for it as it is now.
        if (item.open && isRoutine(item.matter) && !isRoutine(now)) item.selected = false;
        item.matter = now;
        rest.delete(id);
      } else if (now || covers(listing, item.matter)) item.left = true;
    }
    this.fresh = [...rest.values()].filter(({ aside }) => !aside);
    if (!this.groups.length) this.admit();
  }

  /** Puts what is new after the cards of its group, oldest first, and gives the first of it. */
  admit(): Item | undefined {
    const added = new Map<Group, Item[]>();
    const age = ({ since }: Matter): number => (since ? Date.parse(since) : 0);
    for (const matter of this.fresh.sort((a, b) => age(a) - age(b))) {
      let group = this.groups.find((each) => belongs(matter, each));
      if (!group) this.groups.push((group = new Group(matter.list, matter.group)));
      if (!added.has(group)) added.set(group, []);
      added.get(group)!.push(new Item(matter));
    }
    const share = this.fresh.length > CARDS ? Math.ceil(CARDS / added.size / 2) : CARDS;
    for (const [group, items] of added) {
      group.items = group.items.toSpliced(group.limit, 0, ...items);
      group.limit += Math.min(items.length, added.size === 1 || !group.rank ? CARDS : share);
    }
    this.fresh = [];
    this.groups.sort((a, b) => a.rank - b.rank || a.name.localeCompare(b.name));
    return this.groups.map((group) => added.get(group)?.[0]).find(Boolean);
  }

  /** Takes away the cards that no longer wait. */
  clear(): void {
    // They are followed until the list drops them, or one from before a decision would renew them.
    this.#cleared = [...this.#cleared, ...this.items].filter((item) => item.finished && !item.left);
    for (const group of this.groups) {
      group.items = group.items.filter(({ finished }) => !finished);
      group.limit = Math.min(group.limit, group.items.length);
      for (const item of group.batch) if (item.finished) group.batch.delete(item);
    }
    this.groups = this.groups.filter(({ items }) => items.length);
    this.see();
  }
}

export const belongs = (matter: Matter, { list, name }: Group): boolean =>
  matter.list === list && matter.group === name;

/** Inputs and half-typed decisions stay in memory, and out of the browser's stored history. */
const desks = new Map<string, Desk>();
const DESKS_MAX = 20;

/** The desk of `view` in this entry of the browser's history, so Back finds it as it was left. */
export function useDesk(view: string, decided = (): void => {}): Desk {
  const [kept, keep] = useKept("desk", 0);
  const visit = kept || Math.random();
  keep(visit);
  const name = `${visit} ${view}`;
  const desk = desks.get(name) ?? new Desk();
  desks.delete(name);
  desks.set(name, desk);
  if (desks.size > DESKS_MAX) desks.delete(desks.keys().next().value!);
  const redraw = useRedraw();
  useLayoutEffect(() => {
    Object.assign(desk, { changed: redraw, decided });
    return () => (desk.changed = desk.decided = () => {});
  }, [desk]);
  return desk;
}

export function useRedraw(): () => void {
  const [, set] = useState({});
  return () => set({});
}
