// A measure against time, stacked by model. Each piece is a link, and the arrow keys go through them.
import { scaleLinear, scaleUtc } from "d3-scale";
import { utcDay, utcMonth, utcYear } from "d3-time";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { compact, dollars } from "../format";
import { named } from "../lists/dates";
import { behind, caveats } from "../lists/sums";
import { Text } from "../text";
import { amount, type Calendar, type Group, has, type Measure, shown, TITLES } from "./groups";

const COLOURS = 10;
/** In pixels. */
const [AXIS, TOP, BASE, HEIGHT] = [48, 18, 158, 180];
const [BAR_MIN, BAR_MAX, PIECE_MIN, UNKNOWN, TICK_ROOM] = [2.5, 56, 3, 9, 90];

const colour = (rank: number): string => `series-${rank < COLOURS ? rank : "other"}`;

export function Legend({ models }: { models: Group[] }): VNode {
  const others = models.slice(COLOURS).map(({ name }) => name);
  return (
    <div class="row quiet legends">
      {models.slice(0, COLOURS).map(({ name, filters }, rank) => (
        <a class={`legend ${colour(rank)}`} href={behind("cost_usd", filters)}>
          <Text text={name} />
        </a>
      ))}
      {others.length > 0 && (
        <span class={`legend ${colour(COLOURS)}`} title={others.join("\n")}>
          {others.length} more
        </span>
      )}
    </div>
  );
}

function tickName(day: Date, first: boolean): string {
  const whole = +utcMonth.floor(day) === +day;
  const year = (whole && first) || +utcYear.floor(day) === +day ? "numeric" : undefined;
  return named(day, { year, month: "short", day: whole ? undefined : "numeric" });
}

export function Columns(props: { calendar: Calendar; models: Group[]; of: Measure }): VNode {
  const { calendar, models, of } = props;
  const { unit, span, periods } = calendar;
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setWidth(box.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    observer.observe(box.current!);
    measure();
    return () => observer.disconnect();
  }, []);
  const [stop, setStop] = useState(0);
  const [pointed, setPointed] = useState<number>();

  const x = scaleUtc(span, [0, width]);
  const most = Math.max(...periods.map(({ sums }) => amount(sums, of)));
  const y = scaleLinear([0, most || 1], [0, BASE - TOP]).nice(3);
  const levels = most ? y.ticks(3).filter((n) => of === "cost_usd" || Number.isInteger(n)) : [];
  const ticks = x
    .ticks(Math.max(2, width / TICK_ROOM))
    .filter((day) => +utcDay.floor(day) === +day && x(day) < width - TICK_ROOM / 2);

  const ranks = new Map(models.map(({ name }, rank) => [name, rank]));
  const rank = ({ name }: Group): number => ranks.get(name)!;
  const pieces = periods.flatMap((period) => {
    const slot = x(period.end) - x(period.start);
    const width = Math.max(Math.min(slot * 0.85, BAR_MAX), BAR_MIN);
    let top = BASE;
    return period.parts
      .filter(({ sums }) => has(sums, of))
      .sort((a, b) => rank(a) - rank(b))
      .map((part) => {
        const size = amount(part.sums, of);
        const height = size ? Math.max(y(size), PIECE_MIN) : UNKNOWN;
        top -= height;
        const why = of === "cost_usd" && caveats(part.sums);
        return {
          href: behind(of, part.filters),
          label: `${period.name}, ${part.name}: ${shown(part.sums, of)}${why ? ` (${why})` : ""}`,
          class: `${colour(rank(part))} ${size ? "" : "unknown"}`,
          rect: { x: x(period.start) + (slot - width) / 2, y: top, width, height },
        };
      });
  });
  // Pieces that are too small to see are drawn larger, which a tall stack may need room for.
  const over = Math.min(0, ...pieces.map(({ rect }) => rect.y - 1));
  const frame = (width: number): object => ({
    width,
    height: HEIGHT - over,
    viewBox: `0 ${over} ${width} ${HEIGHT - over}`,
  });
  const current = Math.min(stop, pieces.length - 1);
  const onKeyDown = (event: KeyboardEvent): void => {
    const [back, on] = [current - 1, current + 1];
    const moves = { ArrowLeft: back, ArrowDown: back, ArrowRight: on, ArrowUp: on };
    const to = { ...moves, Home: 0, End: pieces.length - 1 }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    box.current!.querySelectorAll("a")[to]?.focus();
  };
  const hint = pieces.some((piece) => piece.class.endsWith("unknown"))
    ? "A hollow box is an amount that is unknown."
    : "";
  return (
    <>
      <div class="columns">
        <svg {...frame(AXIS)} aria-hidden="true">
          {levels.map((level) => (
            <text class="level" x={AXIS - 6} y={BASE - y(level) + 4}>
              {of === "cost_usd" ? dollars(level).replace(/\.00$/, "") : compact(level)}
            </text>
          ))}
        </svg>
        <div class="plot" ref={box}>
          <svg
            {...frame(width)}
            role="group"
            aria-label={`${TITLES[of]} by ${unit} and model. The arrow keys go through it.`}
            onKeyDown={onKeyDown}
          >
            <g aria-hidden="true">
              {[...new Set([0, ...levels])].map((level) => (
                <line x2={width} y1={BASE - y(level)} y2={BASE - y(level)} />
              ))}
              {ticks.map((day, i) => (
                <g transform={`translate(${x(day)} ${BASE})`}>
                  <line y2={18} />
                  <text x={4} y={16}>
                    {tickName(day, i === 0)}
                  </text>
                </g>
              ))}
            </g>
            {pieces.map((piece, i) => (
              <a
                key={piece.href}
                href={piece.href}
                aria-label={piece.label}
                // SVG knows this attribute only in lower case.
                tabindex={i === current ? 0 : -1}
                onFocus={() => (setStop(i), setPointed(i))}
                onBlur={() => setPointed(undefined)}
                onPointerEnter={() => setPointed(i)}
                onPointerLeave={() => setPointed(undefined)}
              >
                <rect class={piece.class} {...piece.rect} />
              </a>
            ))}
          </svg>
        </div>
      </div>
      <p class="readout quiet" aria-hidden="true">
        <Text text={pieces[pointed ?? -1]?.label ?? hint} />
      </p>
    </>
  );
}
