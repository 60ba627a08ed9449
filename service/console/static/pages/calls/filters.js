// Filters for the call log.

import { createButton, showErrorToast } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { REJECTION_REASONS } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { createSelect } from "../../ui/inputs.js";
import { renderCollapsible } from "../../ui/widgets.js";

const DEBOUNCE_MS = 300;
const OUTCOMES = [
  ["", "Any"],
  ["outcome=chosen", "The caller chose"],
  ["outcome=none_of_these", "None of these"],
  ["outcome=corrected", "Corrected"],
  ["outcome=unanswered&action=offer", "No answer"],
  ["action=route", "Sent straight on"],
  ["action=no_speech", "No speech"],
  ["action=reject", "Rejected"],
  ...Object.entries(REJECTION_REASONS).map(([reason, { label }]) => [
    `reason=${reason}`,
    `– ${label}`,
  ]),
];

/** Returns the ISO timestamp of local `time` on the date `value`, or "" if `value` is empty. */
const getTimestamp = ({ value }, time) => value && new Date(`${value}T${time}`).toJSON();

/**
 * Returns {element, getQuery, createClearButton} for filtering by `destinations` and other fields.
 * `onChange` is called when the query may have changed.
 */
export function createCallFilters(destinations, onChange) {
  const searchInput = h("input", { type: "search", maxlength: 500 });
  const reference = h("input", { type: "search", maxlength: 200 });
  const destination = createSelect([["", "Any"], ...destinations.map(({ name }) => [name, name])]);
  const outcome = createSelect(OUTCOMES);
  const [since, until] = [h("input", { type: "date" }), h("input", { type: "date" })];
  const getQuery = () => {
    const query = {
      words: searchInput.value.trim(),
      reference: reference.value.trim(),
      destination: destination.value,
      since: getTimestamp(since, "00:00"),
      until: getTimestamp(until, "23:59:59.999"),
      ...Object.fromEntries(new URLSearchParams(outcome.value)),
    };
    return Object.fromEntries(Object.entries(query).filter(([, value]) => value));
  };
  let debounceTimer;
  const oninput = () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => onChange().catch(showErrorToast), DEBOUNCE_MS);
  };
  const element = h(
    "search.stack.tight",
    { oninput },
    h(
      ".pair",
      renderField("Search words", searchInput),
      renderField("Went to", destination),
      renderField("Outcome", outcome),
    ),
    renderCollapsible(
      "Reference and dates",
      false,
      h(
        ".pair",
        renderField("Reference or call id", reference),
        renderField("From", since),
        renderField("Until", until),
      ),
    ),
  );
  const clearFilters = () => {
    element.querySelectorAll("input, select").forEach((control) => (control.value = ""));
    return onChange();
  };
  return {
    element,
    getQuery,
    createClearButton: () => createButton(".small.quiet", "Clear the filters", clearFilters),
  };
}
