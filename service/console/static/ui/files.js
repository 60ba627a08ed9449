// File upload, download and clipboard controls.

import { createButton, runExclusive } from "./buttons.js";
import { createIcon, h, setChildren } from "./dom.js";
import { renderField } from "./forms.js";

/**
 * Returns a button with `label` and its hidden file input. `onFile` receives the file that is
 * selected or dropped on `dropZone`; `onFailure` receives errors. Several files are refused, unless
 * `onMoreFiles` takes those after the first.
 */
export function createFileButton(label, onFile, { dropZone, accept, onFailure, onMoreFiles }) {
  const input = h("input", { type: "file", hidden: true, accept, multiple: Boolean(onMoreFiles) });
  const chooseButton = h(
    "button",
    { type: "button", onclick: () => input.click() },
    createIcon("file"),
    label,
  );
  const handleFiles = ([file, ...otherFiles]) => {
    const action = () => {
      if (otherFiles.length && !onMoreFiles) throw new Error("Drop one file at a time here.");
      onMoreFiles?.(otherFiles);
      return onFile(file);
    };
    if (file) runExclusive(chooseButton, action, onFailure);
  };
  input.onchange = () => {
    handleFiles(input.files);
    input.value = "";
  };
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropZone.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") handleFiles(event.dataTransfer.files);
  };
  Object.assign(dropZone, { ondragover: onDrag, ondragleave: onDrag, ondrop: onDrag });
  return [chooseButton, input];
}

/**
 * Returns a button with `label` that saves the Blob from `fetchBlob` as `filename`. A plain link
 * cannot send the Authorization header.
 */
export const createDownloadButton = (label, fetchBlob, filename) =>
  createButton("", label, async () => {
    const href = URL.createObjectURL(await fetchBlob());
    h("a", { href, download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });

/**
 * Returns a read-only field for `value`, with `label`, `hint` and, in secure contexts (which the
 * Clipboard API requires), a Copy button.
 */
export function createCopyField(label, value, hint) {
  const input = h("input.code", { readonly: true, value, onfocus: () => input.select() });
  const element = renderField(label, input, hint);
  const copyButton = createButton("", "Copy", async () => {
    await navigator.clipboard.writeText(value);
    setChildren(copyButton, "Copied");
  });
  copyButton.onblur = () => setChildren(copyButton, "Copy");
  const row = h(".row.entry");
  input.replaceWith(row);
  setChildren(row, input, navigator.clipboard && copyButton);
  return element;
}
