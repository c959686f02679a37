// Taking text away exactly as it is: to the clipboard, or to a file.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

async function copy(text: string): Promise<void> {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // Over plain HTTP from another machine, a page has only the older way.
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("copy", fill, true);
  const copied = document.execCommand("copy");
  removeEventListener("copy", fill, true);
  if (!copied) throw new Error("The browser refused to copy.");
}

/** A button that copies `text`, and says for a moment how that went. */
export function Copy(props: { text: string | (() => string); label?: string }): VNode {
  const { text, label = "Copy" } = props;
  const [outcome, setOutcome] = useState("");
  useEffect(() => {
    if (!outcome) return;
    const timer = setTimeout(() => setOutcome(""), 2000);
    return () => clearTimeout(timer);
  }, [outcome]);
  const press = (): void => {
    copy(typeof text === "string" ? text : text()).then(
      () => setOutcome("Copied"),
      () => setOutcome("Not copied"),
    );
  };
  return (
    <button type="button" class="small copy" aria-live="polite" onClick={press}>
      {outcome || label}
    </button>
  );
}

/** Has the browser save a file. Its type is one that no browser would run. */
export function download(name: string, content: BlobPart): void {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
