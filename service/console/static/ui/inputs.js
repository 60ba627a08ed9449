// Input factories. Each takes a value and returns {element, getValue}. An optional `formatValue`
// property formats values for the history page.

import { createButton } from "./buttons.js";
import { createIcon, h } from "./dom.js";

/**
 * Returns a select element with `properties` and `value` selected. `options` are [value, label]
 * pairs.
 */
export const createSelect = (options, value, properties) =>
  h(
    "select",
    { ...properties, value },
    options.map(([option, label]) => h("option", { value: option }, label)),
  );

const bindInput = (element, parse) => ({ element, getValue: () => parse(element.value) });

const splitNonEmpty = (text, separator) =>
  text
    .split(separator)
    .map((part) => part.trim())
    .filter(Boolean);

/** Returns an input factory for a required number with `min`, `max` and `step`. */
export const defineNumberInput = (min, max, step) => (value) =>
  bindInput(h("input", { type: "number", required: true, min, max, step, value }), Number);

/** Returns an input factory for an integer from `min` to `max`, or null if it is left empty. */
export const defineOptionalIntegerInput = (min, max) => (value) =>
  bindInput(h("input", { type: "number", min, max, value: value ?? "" }), (text) =>
    text ? Number(text) : null,
  );

/** Returns `fraction` * 100, rounded because 0.57 * 100 is not 57 in floating point. */
const toPercentage = (fraction) => Number((fraction * 100).toFixed(8));

/**
 * Returns an input factory for an optional fraction, displayed as a percentage of at least `min`,
 * with `placeholder`.
 */
export function definePercentInput(min, placeholder) {
  const createInput = (fraction) => {
    const value = fraction === null ? "" : toPercentage(fraction);
    const element = h("input", {
      type: "number",
      min,
      max: 99.99,
      step: "any",
      placeholder,
      value,
    });
    return bindInput(element, (text) => (text ? Number((text / 100).toFixed(10)) : null));
  };
  return Object.assign(createInput, { formatValue: toPercentage });
}

/**
 * Returns an input factory for text. Empty text is read as `emptyValue`; `properties` are the
 * element's attributes.
 */
export const defineTextInput =
  ({ emptyValue = null, ...properties } = {}) =>
  (value) =>
    bindInput(
      h("input", { value, maxlength: 500, ...properties }),
      (text) => text.trim() || emptyValue,
    );

/** Returns a textarea input for `value`; line breaks are read as spaces. */
export const createSentenceInput = (value) =>
  bindInput(h("textarea", { value, rows: 2, maxlength: 500 }), (text) =>
    splitNonEmpty(text, "\n").join(" "),
  );

/** Returns a textarea input for the string array `lines`. */
export const createLinesInput = (lines = []) =>
  bindInput(h("textarea", { value: lines.join("\n"), rows: 3 }), (text) =>
    splitNonEmpty(text, "\n"),
  );

/**
 * Returns an input factory for `options`. "" is read as null, and a stored value missing from
 * `options` is appended.
 */
export function defineSelectInput(options) {
  const createInput = (value) => {
    const isListed = !value || options.some(([option]) => option === value);
    const allOptions = isListed ? options : [...options, [value, value]];
    return bindInput(createSelect(allOptions, value), (text) => text || null);
  };
  return Object.assign(createInput, {
    formatValue: (value) => new Map(options).get(value) ?? value,
  });
}

/**
 * Returns an input factory for a name from `choices[choicesKey]`; `emptyLabel` labels the null
 * option.
 */
export const defineNameInput = (choicesKey, emptyLabel) => (value, choices) =>
  defineSelectInput([["", emptyLabel], ...choices[choicesKey].map((name) => [name, name])])(value);

/** Returns a checkbox input with the initial state `checked`. */
export function createCheckboxInput(checked) {
  const element = h("input", { type: "checkbox", checked });
  return { element, getValue: () => element.checked };
}

/** Returns an input for `terms`, which maps each category to its phrases. */
export function createTermsInput(terms) {
  const rows = new Map();
  const list = h(".stack.tight");
  function addRow([name, phrases]) {
    const categoryInput = h("input", {
      name: "terms",
      value: name,
      required: true,
      maxlength: 200,
      placeholder: "Kind, such as PRODUCT",
      "aria-label": "Kind of term",
    });
    const phrasesInput = createLinesInput(phrases);
    Object.assign(phrasesInput.element, {
      name: "terms",
      placeholder: "One term on each line",
      ariaLabel: "Terms, one on each line",
    });
    const getCategoryPath = () => `terms.${categoryInput.value.trim()}`;
    categoryInput.getErrorPath = () => `${getCategoryPath()}.[key]`;
    phrasesInput.element.getErrorPath = getCategoryPath;
    const removeButton = createButton(".quiet", "Remove", () => {
      rows.delete(categoryInput);
      row.remove();
      addButton.focus();
      list.dispatchEvent(new Event("input", { bubbles: true }));
    });
    const row = h(".term", categoryInput, phrasesInput.element, removeButton);
    rows.set(categoryInput, phrasesInput);
    list.append(row);
    return categoryInput;
  }
  const addButton = createButton("", [createIcon("plus"), "Add a kind of term"], () => {
    addRow(["", []]).focus();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  });
  Object.entries(terms).forEach(addRow);
  const getValue = () => {
    const rowsByCategory = Map.groupBy(rows, ([categoryInput]) => categoryInput.value.trim());
    return Object.fromEntries(
      [...rowsByCategory].map(([name, categoryRows]) => [
        name,
        categoryRows.flatMap(([, phrasesInput]) => phrasesInput.getValue()),
      ]),
    );
  };
  return { element: h(".stack", list, h(".row", addButton)), getValue };
}
