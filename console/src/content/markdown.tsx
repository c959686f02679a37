// A model's Markdown, as nodes made from a lexer's tokens. Links, images and HTML stay as typed.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChildren, toChildArray, type VNode } from "preact";
import { useMemo } from "preact/hooks";
import { Text } from "./characters";
import { standsFor } from "./selection";

/** Some texts take a lexer quadratic time, so a longer one stays as typed. */
const LENGTH_MAX = 30_000;

const all = (tokens: Token[]): ComponentChildren => (tokens as MarkedToken[]).map(one);

function table({ header, rows }: Tokens.Table): VNode {
  return (
    <table>
      <tr>
        {header.map((cell) => (
          <th>{all(cell.tokens)}</th>
        ))}
      </tr>
      {rows.map((row) => (
        <tr>
          {row.map((cell) => (
            <td>{all(cell.tokens)}</td>
          ))}
        </tr>
      ))}
    </table>
  );
}

function one(token: MarkedToken): ComponentChildren {
  const ref = standsFor(token.raw, true);
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return <p ref={ref}>{all(token.tokens)}</p>;
    case "def":
      return (
        <p ref={ref}>
          <Text text={token.raw.trimEnd()} />
        </p>
      );
    case "heading":
      return (
        <p ref={ref} class="heading">
          {all(token.tokens)}
        </p>
      );
    case "blockquote":
      return <blockquote ref={ref}>{all(token.tokens)}</blockquote>;
    case "list":
      return token.ordered ? <ol>{all(token.items)}</ol> : <ul>{all(token.items)}</ul>;
    case "list_item":
      return (
        <li ref={ref} value={/^\s*(\d+)/.exec(token.raw)?.[1]}>
          {all(token.tokens)}
        </li>
      );
    case "table":
      return <div ref={ref}>{table(token)}</div>;
    case "hr":
      return <hr ref={ref} />;
    case "strong":
      return <strong ref={ref}>{all(token.tokens)}</strong>;
    case "em":
      return <em ref={ref}>{all(token.tokens)}</em>;
    case "code":
    case "codespan": {
      const Tag = token.type === "code" ? "pre" : "code";
      const language = token.type === "code" && /^[\w+#.-]{1,20}$/.exec(token.lang ?? "")?.[0];
      return (
        <Tag ref={ref} data-language={language || undefined}>
          <Text text={token.text} />
        </Tag>
      );
    }
    case "text":
      return token.tokens ? all(token.tokens) : <Text text={token.raw} />;
    default:
      return <Text text={token.raw} />;
  }
}

/** The text that these nodes account for, with a list's numbers and a block's language. */
function textIn(nodes: ComponentChildren): string {
  type Props = { text?: string; value?: string; "data-language"?: string };
  return (toChildArray(nodes) as VNode<Props>[])
    .flatMap(({ props }) => [
      props.value,
      props["data-language"],
      props.text,
      textIn(props.children),
    ])
    .join("");
}

const letters = (text: string): string => text.replace(/[^\p{L}\p{N}]+/gu, "");

/** Null if a word would be lost: Markdown drops a row's extra cells, for one. */
function nodesOf(text: string): ComponentChildren {
  const nodes = all(Lexer.lex(text));
  return letters(textIn(nodes)) === letters(text) ? nodes : null;
}

export function Markdown({ text }: { text: string }): VNode {
  const nodes = useMemo(() => {
    try {
      return text.length > LENGTH_MAX ? null : nodesOf(text);
    } catch {
      return null; // It is nested too deep.
    }
  }, [text]);
  return nodes ? <>{nodes}</> : <Text text={text} />;
}
