// Imported before the SDK, which then has only loopback and scratch directories.
import { environment, mockModel } from "../claude-code/support.js";

/** Gives this process, and so Claude Code, a mock model and a home, by default a new one. */
export async function useModel(script, home) {
  const model = await mockModel(script);
  model.unref();
  Object.assign(process.env, environment(model, home));
  return model;
}

/** The last result's text. */
export async function drain(messages) {
  let result;
  for await (const message of await messages) {
    if (message.type === "result") result = message.result;
  }
  return result;
}

export const projectOf = (cwd) => cwd.replace(/[^a-zA-Z0-9]/g, "-");
