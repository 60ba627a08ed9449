// Modal dialogs and confirmation of unsaved edits.

import { showErrorToast } from "./buttons.js";
import { h } from "./dom.js";
import { createForm, generateId, isDirty } from "./forms.js";

/**
 * Opens a modal dialog with `title` and `body`, which stays open while `submit` rejects. Resolves
 * to the result of `submit` (true if nullish), or false if cancelled. `confirm` and `cancel` are
 * button labels; `cancel: null` omits that button.
 */
export function openDialog({
  title,
  body,
  confirm,
  cancel = "Cancel",
  danger,
  wide,
  submit,
  onOpen,
}) {
  const id = generateId();
  let result = false;
  let pendingSubmit = null;
  let isCancelled = false;
  const handleSubmit = async () => {
    pendingSubmit = Promise.resolve(submit?.());
    try {
      result = (await pendingSubmit) ?? true;
    } finally {
      pendingSubmit = null;
    }
    // A request in flight cannot be cancelled, so its change is undone.
    if (isCancelled && result.undoChange) {
      await result.undoChange().then(() => (result = false), showErrorToast);
    }
    element.close();
  };
  const handleCancel = async (event) => {
    event.preventDefault();
    if (pendingSubmit) {
      isCancelled = true;
      pendingSubmit.catch(() => element.close());
    } else if (await confirmDiscard([content])) element.close();
  };
  const buttons = h(
    ".row.end",
    cancel && h("button", { type: "button", autofocus: danger, onclick: handleCancel }, cancel),
    confirm && h(danger ? "button.danger" : "button.primary", confirm),
  );
  const content = createForm(".stack", handleSubmit, h("h2", { id }, title), body, buttons);
  // Browsers let only the first consecutive cancel event be prevented, so intercept keydown.
  const onkeydown = (event) => event.key === "Escape" && handleCancel(event);
  const oncancel = (event) => event.target === element && handleCancel(event);
  const properties = { "aria-labelledby": id, onkeydown, oncancel };
  const element = h(wide ? "dialog.wide" : "dialog", properties, content);
  document.body.append(element);
  onOpen?.(element);
  element.showModal();
  return new Promise((resolve) => {
    element.onclose = () => {
      element.remove();
      resolve(result);
    };
  });
}

/** Returns the document's forms that have unsaved edits. */
export const getDirtyForms = () => [...document.forms].filter(isDirty);

/** Resolves to true if `forms` have no unsaved edits or the operator agrees to discard them. */
export async function confirmDiscard(forms = getDirtyForms()) {
  if (!forms.some(isDirty)) return true;
  return openDialog({
    title: "Discard your unsaved edits?",
    body: h("p", "What you have entered here has not been saved."),
    confirm: "Discard",
    cancel: "Keep editing",
    danger: true,
  });
}
