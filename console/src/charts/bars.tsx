// The largest groups by a measure, each a link to what it counts.
import type { VNode } from "preact";
import { count } from "../format";
import { behind, caveats } from "../lists/sums";
import { Text } from "../text";
import { amount, type Group, has, isUnknown, type Measure, shown } from "./groups";

const BARS = 10;

export function Bars({ groups, of }: { groups: Group[]; of: Measure }): VNode {
  const largest = groups
    .filter(({ sums }) => has(sums, of))
    .sort((a, b) => amount(b.sums, of) - amount(a.sums, of));
  const unknown = largest.slice(BARS).filter(({ sums }) => isUnknown(sums, of)).length;
  const most = (largest[0] && amount(largest[0].sums, of)) || 1;
  return (
    <>
      {largest.slice(0, BARS).map(({ name, sums, filters }) => (
        <a class="gauge" href={behind(of, filters)} title={of === "cost_usd" ? caveats(sums) : ""}>
          <span class="ends">
            <span class="clip" title={name}>
              <Text text={name} />
            </span>{" "}
            <span>{shown(sums, of)}</span>
          </span>
          <svg aria-hidden="true">
            <rect class={`of-${of}`} width={`${(100 * amount(sums, of)) / most}%`} height="100%" />
          </svg>
        </a>
      ))}
      {largest.length > BARS && (
        <p class="quiet">
          The largest {BARS} of {count(largest.length)}. The table has them all
          {unknown > 0 &&
            `, and ${count(unknown)} of the rest ${unknown > 1 ? "are" : "is"} unknown`}
          .
        </p>
      )}
    </>
  );
}
