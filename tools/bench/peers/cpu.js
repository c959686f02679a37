// CPU time so far, in microseconds, from /proc.
import fs from "node:fs";

import { sum } from "./figures.js";
import { output } from "./processes.js";

const TICK_US = 1e6 / output("getconf", ["CLK_TCK"]);

const read = (file) => fs.readFileSync(`/proc/${file}`, "utf8");
const numbers = (line) => line.split(/\s+/).filter(Boolean).map(Number);

/** Of all cores, with the kernel's work. Time that a hypervisor took away is left out. */
export function machineCpuUs() {
  const [user, nice, system, , , irq, softirq] = numbers(read("stat").match(/^cpu (.*)/)[1]);
  return (user + nice + system + irq + softirq) * TICK_US;
}

/** Of a process and its children, those that have ended too. Each must have one thread. */
export function familyCpuUs(pid) {
  const children = () => read(`${pid}/task/${pid}/children`);
  for (;;) {
    const before = children();
    try {
      const livingNs = sum([pid, ...numbers(before)].map((x) => parseInt(read(`${x}/schedstat`))));
      // cutime and cstime, the fields 16 and 17.
      const endedTicks = sum(numbers(read(`${pid}/stat`).split(") ").at(-1)).slice(13, 15));
      // A child that was reaped meanwhile would count twice.
      if (children() === before) return livingNs / 1000 + endedTicks * TICK_US;
    } catch (error) {
      if (children() === before) throw error;
    }
  }
}
