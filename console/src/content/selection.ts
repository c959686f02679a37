// Selected text is copied as it was logged, also where it is drawn folded, styled or spelled out.

interface Source {
  text: string;
  /** Markup, which only a selection that reaches past the element takes along. */
  markup: boolean;
}

const sources = new WeakMap<Node, Source>();

/** A `ref` for an element that draws `text`. Selecting all of the element copies that text. */
export const standsFor =
  (text: string, markup = false) =>
  (element: Element | null): void => {
    if (element) sources.set(element, { text, markup });
  };

const isControl = (node: Node): boolean => node instanceof HTMLButtonElement;

function covers(range: Range, element: Element): boolean {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode as Text;
    if (isControl(text.parentNode!) || !text.length) continue;
    if (!range.isPointInRange(text, 0) || !range.isPointInRange(text, text.length)) return false;
  }
  return true;
}

/** The text of a range, or null if nothing in it stands for other text. */
function exactText(range: Range): string | null {
  let out = "";
  let gap = "";
  let exact = false;
  const add = (text: string): void => {
    if (!text) return;
    out += (out && !out.endsWith("\n") ? gap : "") + text;
    gap = "";
  };
  const visit = (node: Node): void => {
    if (!range.intersectsNode(node) || isControl(node)) return;
    if (node instanceof Text) {
      const from = node === range.startContainer ? range.startOffset : 0;
      return add(node.data.slice(from, node === range.endContainer ? range.endOffset : undefined));
    }
    if (!(node instanceof Element)) return;
    const { display } = getComputedStyle(node);
    if (display === "none") return;
    const edge = display.startsWith("inline") ? "" : display === "table-cell" ? "\t" : "\n";
    const source = sources.get(node);
    const within = node.contains(range.commonAncestorContainer);
    exact ||= source !== undefined;
    if (gap !== "\n") gap = edge || gap;
    if (source && !(source.markup && within) && covers(range, node)) add(source.text);
    else node.childNodes.forEach(visit);
    if (gap !== "\n") gap = edge || gap;
  };
  visit(document.body);
  return exact ? out : null;
}

addEventListener("copy", (event) => {
  const selection = getSelection();
  if (selection?.rangeCount !== 1 || selection.isCollapsed) return;
  const text = exactText(selection.getRangeAt(0));
  if (text === null) return;
  event.clipboardData?.setData("text/plain", text);
  event.preventDefault();
});
