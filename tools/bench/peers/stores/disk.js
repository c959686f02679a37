// The floor under a durable log that grows a file.
import fs from "node:fs";
import path from "node:path";

import { checkStored, p99, text } from "../figures.js";

export const settings = () =>
  "disk: one process appends to a file, and calls `fdatasync`. For 64 clients it writes 64 KiB " +
  "for each sync, as a perfect group commit would.";

export function appender(dir, clients) {
  const file = path.join(dir, "appended");
  const group = Buffer.from(text(1024 * clients));
  let counted = 0;
  return {
    load(seconds) {
      const fd = fs.openSync(file, "a");
      const times = [];
      const began = performance.now();
      let now = began;
      while (now - began < seconds * 1000) {
        const before = now;
        fs.writeSync(fd, group);
        fs.fdatasyncSync(fd);
        now = performance.now();
        times.push(now - before);
      }
      fs.closeSync(fd);
      counted += times.length * clients;
      return { perSecond: (times.length * clients * 1000) / (now - began), p99Ms: p99(times) };
    },
    check: () => checkStored(fs.statSync(file).size / 1024, counted),
  };
}
