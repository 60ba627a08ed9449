// Buttons and toast notifications.

import { h, setChildren } from "./dom.js";

const TOAST_DURATION_SECONDS = 6;

/**
 * Shows `message`. If `isError`, it stays until closed or replaced; an `action` button triples its
 * duration.
 */
export function showToast(message, { isError = false, action } = {}) {
  const closeButton = h("button.quiet", { onclick: () => toastElement.remove() }, "Close");
  const buttons = (isError || action) && [action, closeButton];
  const toastElement = h(isError ? ".toast.failed" : ".toast", h("span", message), buttons);
  setChildren(document.getElementById("toasts"), toastElement);
  if (!isError)
    setTimeout(() => toastElement.remove(), TOAST_DURATION_SECONDS * (action ? 3000 : 1000));
}

/** Shows the message of `error` in a persistent toast. */
export const showErrorToast = (error) => showToast(error.message, { isError: true });

/**
 * Runs `action` unless `control` is busy, and passes errors to `onError`. `control` stays enabled
 * so that it keeps focus.
 */
export async function runExclusive(control, action, onError = showErrorToast) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") onError(error);
  } finally {
    control.ariaBusy = "false";
  }
}

/**
 * Returns a button with `label` that runs `action`. `classSelector` is "" or classes such as
 * ".primary.small"; `ariaLabel` distinguishes buttons with equal labels.
 */
export function createButton(classSelector, label, action, ariaLabel) {
  // Ignore the second click of a double click: it may hit a button rendered after the first.
  const onclick = ({ detail }) => detail > 1 || runExclusive(element, action);
  const element = h(
    `button${classSelector}`,
    { type: "button", onclick, "aria-label": ariaLabel },
    label,
  );
  return element;
}
