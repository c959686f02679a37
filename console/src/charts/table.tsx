// The figures that the charts are drawn from. Each leads to what it counts.
import type { VNode } from "preact";
import { Column } from "../lists/listing";
import { behind, figure, type Sum } from "../lists/sums";
import { link, type Params, runLink } from "../route";
import { Text } from "../text";
import type { Sums } from "../types";
import type { Group } from "./groups";

export const OF_CALLS = { calls: "Calls", failures: "Failures", doubts: "Doubts" };
export const OF_ALL: Record<Sum, string> = {
  cost_usd: "Cost",
  turns: "Turns",
  estimated_turns: "Estimated",
  unpriced_turns: "Unpriced",
  input: "Input",
  output: "Output",
  cache_read: "Cache read",
  cache_write: "Cache write",
  ...OF_CALLS,
};

interface Props {
  /** What the groups are. */
  heading: string;
  total: Group;
  groups: Group[];
  columns: Partial<Record<Sum, string>>;
  params: Params;
  order?: string;
  /** Given if the groups are runs: the titles that are known, by id. */
  titles?: Map<string, string | null | undefined>;
}

const isNil = (sums: Sums, sum: Sum): boolean => ["0", "–"].includes(figure(sums, sum));

export function Table({ heading, total, groups, columns, params, order, titles }: Props): VNode {
  const sums = Object.keys(columns) as Sum[];
  const row = (group: Group): VNode => {
    const isRun = titles && group !== total;
    const title = isRun && titles.get(group.name);
    const to = (sum: Sum): string =>
      isRun && !(sum in OF_CALLS) ? runLink(group.name) : behind(sum, group.filters);
    return (
      <tr class={group === total ? "total" : ""}>
        <th scope="row">
          <a class="title" href={to(sums[0]!)} title={title || group.name}>
            <Text text={title || group.name} />
          </a>
          {/* The line is there before the titles come, so that no row moves. */}
          {isRun && (
            <div class="under id clip">
              <Text text={title ? group.name : "\u00a0"} />
            </div>
          )}
        </th>
        {sums.map((sum) =>
          isNil(group.sums, sum) ? (
            <td class="number nil">{figure(group.sums, sum)}</td>
          ) : (
            <td class={`number ${sum}`}>
              <a href={to(sum)}>{figure(group.sums, sum)}</a>
            </td>
          ),
        )}
      </tr>
    );
  };
  return (
    <div class="breakdown">
      <table class="sheet" aria-label="The figures">
        <thead>
          <tr>
            <Column title={heading} href={link("stats", { ...params, order: undefined })} />
            {sums.map((sum) => (
              <Column
                title={columns[sum]!}
                number
                href={link("stats", { ...params, order: sum })}
                sorted={sum === order && "descending"}
              />
            ))}
          </tr>
        </thead>
        <tbody>{[total, ...groups].map(row)}</tbody>
      </table>
    </div>
  );
}
