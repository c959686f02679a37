// A desk's groups, under a bar that offers what has arrived since.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useCaller } from "../caller";
import { count } from "../format";
import { Card } from "./cards";
import { choicesOf, mayDecide } from "./choices";
import { belongs, CARDS, type Desk, type Group, type Item } from "./desk";
import { Many } from "./many";
import { Name } from "./parts";
import { alertWords, LISTS } from "./words";

/** Draws the desk again, with the focus on an item that has just got its card. */
type Reveal = (item?: Item) => void;

function Section({ desk, group, reveal }: { desk: Desk; group: Group; reveal: Reveal }): VNode {
  const { list, name, items, limit, many } = group;
  const caller = useCaller();
  const title = list === "alerts" ? alertWords(name).name : name;
  const waiting =
    items.filter(({ over }) => !over).length +
    desk.fresh.filter((matter) => belongs(matter, group)).length;
  // Each contradiction is a thing to repair, and needs a look of its own.
  const alike = group.rank > 0 && mayDecide(caller, list) && choicesOf(items[0]!.matter).length > 0;
  const toggle = (): void => {
    group.many = !many;
    desk.changed();
  };
  const showMore = (): void => {
    group.limit = Math.min(limit + CARDS, items.length);
    reveal(items[limit]);
  };
  return (
    <section class="pile" aria-label={`${LISTS[list]}: ${title}`}>
      <header>
        <h2>
          <span class="clip quiet">{LISTS[list]}:</span>{" "}
          <span class="clip">
            <Name text={title} />
          </span>
        </h2>
        <span class="quiet">
          {count(waiting)}
          {desk.listing?.cut?.[list] && " listed"}
        </span>
        {(many || (alike && items.length > 1)) && (
          <button onClick={toggle}>{many ? "Show as cards" : "Decide many"}</button>
        )}
      </header>
      {many ? (
        <Many desk={desk} group={group} />
      ) : (
        items.slice(0, limit).map((item) => <Card key={item.key} desk={desk} item={item} />)
      )}
      {!many && items.length > limit && (
        <button onClick={showMore}>Show more ({count(items.length - limit)} left)</button>
      )}
    </section>
  );
}

/** `status` says how the lists are loading, and `empty` stands in for the cards. */
export function Board(props: {
  desk: Desk;
  status?: ComponentChildren;
  empty: ComponentChildren;
}): VNode {
  const { desk } = props;
  const { fresh, groups } = desk;
  const revealed = useRef<Item>();
  useLayoutEffect(() => {
    if (revealed.current) document.getElementById(`item-${revealed.current.key}`)?.focus();
    revealed.current = undefined;
  });
  const reveal: Reveal = (item) => {
    revealed.current = item;
    desk.changed();
  };
  const clear = (): void => {
    desk.clear();
    desk.changed();
  };
  const finished = desk.items.filter((item) => item.finished).length;
  const grave = fresh.some(({ list, group }) => list === "alerts" && group === "contradiction");
  return (
    <div class="board">
      <div class="arrivals">
        <div aria-live="polite">
          {props.status}
          {grave && <p class="note bad">New: an effect may have happened twice.</p>}
        </div>
        {groups.length > 0 && (
          <>
            <button aria-disabled={!finished} onClick={clear}>
              Clear {count(finished)} decided
            </button>
            <button
              class={grave ? "primary risky" : fresh.length ? "primary" : undefined}
              aria-disabled={!fresh.length}
              onClick={() => reveal(desk.admit())}
            >
              Show {count(fresh.length)} new
            </button>
          </>
        )}
      </div>
      {!groups.length && props.empty}
      {groups.map((group) => (
        <Section key={`${group.list} ${group.name}`} desk={desk} group={group} reveal={reveal} />
      ))}
    </div>
  );
}
