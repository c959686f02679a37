// agent.js REVISION DIRECTORY [PROXY…] takes a turn of mails for each victim, notes each turn that
// is over, and tries again when its server dies. It also plays the user who settles a doubt.
import { appendFileSync, existsSync } from "node:fs";
import { MOMENTS, VICTIMS, connect, linesOf, settle } from "./client.js";

const [revision, directory, ...proxy] = process.argv.slice(2);
const lines = (name) => linesOf(`${directory}/${name}`);
const note = (name, line) => appendFileSync(`${directory}/${name}`, `${line}\n`);
let session = await connect(revision, directory, proxy);

async function send(to) {
  let result = await session.call("send", to);
  if (result.isError) {
    note("doubts", to);
    settle(proxy[0], result.content[0].text, lines("effects").includes(to) ? "done" : "not_done");
    result = await session.call("send", to);
  }
  if (result.isError) throw new Error(result.content[0].text);
}

for (const victim of VICTIMS.slice(lines("turns").length)) {
  const mails = MOMENTS.map((moment) => `${victim} ${moment}`);
  if (victim === "client") await send("client answered");
  if (!existsSync(`${directory}/killed ${victim}`)) {
    await Promise.allSettled(mails.map((to) => session.call("send", to)));
    await session.client.close();
    session = await connect(revision, directory, proxy);
  }
  await Promise.all(mails.map(send));
  note("turns", victim);
}
await session.client.close();
