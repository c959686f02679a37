export { OncelogSaver, type SaverOptions } from "./saver.js";
export { OncelogToolNode, type OncelogToolNodeOptions, type ToolPolicy } from "./tool-node.js";
