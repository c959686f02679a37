// Dates such as "2027-01-31", which name days of the reader's zone. Each is reckoned with as its
// midnight in UTC, where all days are equally long.
import { utcDay, utcMonth } from "d3-time";

export const isDate = (text = ""): boolean =>
  /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

export const dateOf = (day: Date): string => day.toISOString().slice(0, 10);

export const addDays = (date: string, days: number): string =>
  dateOf(utcDay.offset(new Date(date), days));

export const nextMonth = (date: string): string => dateOf(utcMonth.offset(new Date(date)));

/** The moment that a filter means by a date or a time. */
export const instant = (text: string): number => Date.parse(isDate(text) ? `${text}T00:00` : text);

export const named = (day: Date, parts: Intl.DateTimeFormatOptions): string =>
  day.toLocaleDateString("en-US", { ...parts, timeZone: "UTC" });
