// A hit's snippet. That of a tool's input or result is often a piece of JSON, with its escapes undone.
import type { VNode } from "preact";
import { Text } from "../text";
import type { Hit } from "../types";

const COLOUR_CODE = /\p{Cc}\[[\d;]*m/gu;
/** A member's name, with the punctuation between the value before it and its own. */
const NAME = /(?:^\{|(?<=^…),?|"?\}*, ?|(?<=": ?)\{)"([\w-]+)": ?"?/;

/** What is left of a name that the snippet begins or ends in. */
const CUT_NAME = /(?<=^…)[\w-]*": ?"?|"?, ?"[\w-]*(?:":?)?(?=…$)/g;

/** Values and names in turn, or the text alone if a value's own quotes leave any doubt. */
function members(text: string): string[] {
  const parts = text
    .replace(CUT_NAME, "")
    .replace(/"?\}+$/, "")
    .split(NAME);
  const whole = /^[{…]/.test(text) && parts.length > 1;
  return whole && !parts.some((part) => /["{}]/.test(part)) ? parts : [text];
}

export function Snippet({ hit }: { hit: Hit }): VNode {
  let text = hit.snippet.replace(COLOUR_CODE, "") || "…";
  // The hit's heading has the tool.
  if (hit.type === "tool.intent" && text.startsWith(`${hit.tool} `)) {
    text = text.slice(`${hit.tool} `.length);
  }
  return (
    <>
      {(hit.tool ? members(text) : [text]).map((part, i) =>
        i % 2 ? (
          <span class="member">
            {" "}
            <Text text={`${part}: `} />
          </span>
        ) : (
          <Text text={part} />
        ),
      )}
    </>
  );
}
