// A form whose fields are the address's query. What no field can show stands below as a chip.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { link, type Params, type Route } from "../route";
import { Text } from "../text";
import { addDays, isDate } from "./dates";

export interface Option {
  label: string;
  sets: Params;
}

export interface Input {
  label: string;
  name: string;
  type?: "date" | "search";
  hint?: string;
}

export interface Menu {
  label: string;
  /** The parameters that a choice replaces. */
  names: string[];
  /** What it reads while none of them is set. */
  hint: string;
  options: Option[];
  /** What it reads for values that no option has, where other fields show those. */
  otherwise?: string;
}

export type Field = Input | Menu;

/** A menu of one parameter's values. With an object, its keys are those and its values are read. */
export function menu(
  label: string,
  name: string,
  values: string[] | Record<string, string>,
  hint = "any",
): Menu {
  const pairs = Array.isArray(values) ? values.map((v) => [v, v] as const) : Object.entries(values);
  const options = pairs.map(([value, label]) => ({ label, sets: { [name]: [value] } }));
  return { label, names: [name], hint, options };
}

export const DATES: Input[] = [
  { label: "From", name: "since", type: "date" },
  { label: "To", name: "until", type: "date" },
];
export const LABEL: Input = { label: "Label", name: "label", hint: "name:value" };
export const PREFIX: Input = { label: "Id begins with", name: "prefix" };

const NOT_FILTERS = ["q", "by", "order"];

/** Those of the parameters that have these names and a value. */
export const pick = (params: Params, names: string[]): Params =>
  Object.fromEntries(
    names
      .map((name) => [name, params[name]?.filter(Boolean) ?? []] as const)
      .filter(([, values]) => values.length),
  );

/** The values that an input has no room or form for. */
const beyond = ({ name, type }: Input, values: Params): string[] =>
  values[name]?.slice(type === "date" && !isDate(values[name][0]) ? 0 : 1) ?? [];

interface Control<F> {
  field: F;
  values: Params;
  change: (values: Params) => void;
}

function Typed({ field, values, change }: Control<Input>): VNode {
  const { name, type, hint } = field;
  const first = values[name]?.[0] ?? "";
  if (type !== "date") {
    const onInput = (text: string): void =>
      change({ ...values, [name]: [text, ...beyond(field, values)] });
    return (
      <input
        type={type ?? "text"}
        placeholder={hint}
        value={first}
        onInput={(e) => onInput(e.currentTarget.value)}
      />
    );
  }
  // `until` is the first day that is left out, but a person names the last one that counts.
  const shift = name === "until" ? 1 : 0;
  const moved = (date: string, days: number): string => (isDate(date) ? addDays(date, days) : "");
  return (
    <input
      type="date"
      min={shift ? values.since?.[0] : undefined}
      max="9999-12-30"
      value={moved(first, -shift)}
      onInput={(e) => change({ ...values, [name]: [moved(e.currentTarget.value, shift)] })}
    />
  );
}

function Chosen({ field, values, change }: Control<Menu>): VNode {
  const keyOf = (params: Params): string => JSON.stringify(pick(params, field.names));
  const options = [{ label: field.hint, sets: {} }, ...field.options];
  if (!options.some(({ sets }) => keyOf(sets) === keyOf(values))) {
    const sets = pick(values, field.names);
    const words = Object.entries(sets).map(
      ([name, each]) => (name === field.names[0] ? "" : `${name}: `) + each.join(" or "),
    );
    options.push({ label: field.otherwise ?? words.join(", "), sets });
  }
  const cleared = Object.fromEntries(field.names.map((name) => [name, []]));
  return (
    <select
      value={keyOf(values)}
      onChange={(e) =>
        change({ ...values, ...cleared, ...options[e.currentTarget.selectedIndex]!.sets })
      }
    >
      {options.map(({ label, sets }) => (
        <option key={keyOf(sets)} value={keyOf(sets)}>
          {label}
        </option>
      ))}
    </select>
  );
}

export interface FiltersProps {
  route: Route;
  /** The parameters of the address that the page heeds, less the cursor. */
  params: Params;
  fields: Field[];
}

/** `again` is called for an Apply that changes nothing. While `waiting`, the menus lack choices. */
export function Filters(props: FiltersProps & { again: () => void; waiting: boolean }): VNode {
  const { route, params, fields, again } = props;
  const [draft, setDraft] = useState({ route, values: params });
  const [open, setOpen] = useState(false);
  const values = draft.route === route ? draft.values : params;
  const edit = (values: Params): void => setDraft({ route, values });
  const apply = (values: Params): void => {
    const href = link(route.page, values);
    if (href === link(route.page, params) && !route.query.cursor) return again();
    edit(values);
    location.hash = href;
  };
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    apply(values);
  };
  const chips = Object.entries(params).flatMap(([name, all]) => {
    const input = fields.find((each): each is Input => "name" in each && each.name === name);
    const inMenu = fields.some((each) => "names" in each && each.names.includes(name));
    return (input ? beyond(input, params) : inMenu ? [] : all).map((value) => (
      <a
        class="chip"
        title="Remove this filter"
        href={link(route.page, { ...params, [name]: all.filter((each) => each !== value) })}
      >
        × <Text text={`${name}: ${value}`} />
      </a>
    ));
  });
  const set = Object.keys(params).filter((name) => !NOT_FILTERS.includes(name));
  return (
    <form class={`sieve ${open ? "open" : ""}`} onSubmit={onSubmit}>
      {fields.map((field) => (
        <label key={field.label} class={"name" in field ? field.type : undefined}>
          <span>{field.label}</span>
          {"name" in field ? (
            <Typed {...{ field, values }} change={edit} />
          ) : (
            <Chosen {...{ field, values }} change={apply} />
          )}
        </label>
      ))}
      <button class="apply">Apply</button>
      <div class="row set">
        <button type="button" class="unfold" aria-expanded={open} onClick={() => setOpen(!open)}>
          Filters{set.length > 0 && ` (${set.length})`}
        </button>
        {chips}
        {set.length > 0 && (
          <a href={link(route.page, pick(params, NOT_FILTERS))}>Clear the filters</a>
        )}
        {props.waiting && <span class="quiet belated">Loading the choices…</span>}
      </div>
    </form>
  );
}
