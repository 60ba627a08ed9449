// Form validation errors and dirty tracking. A control's name equals its API field name, which maps
// an API error to its control; `getErrorPath`, where a control has it, gives a more specific path.
// Only named controls count toward the dirty state.

import { runExclusive } from "./buttons.js";
import { h, setChildren } from "./dom.js";

const FIELD_ERROR_PATTERN =
  /^(?:(?:body|path|query)\.)?([a-z_]+)((?:\.[^:]+)?): (?:Value error, )?(.*)$/s;
const MESSAGE_REPLACEMENTS = [
  [/^String should match pattern.*/s, "is not written as the hint shows"],
  [/^(?:String|Input|List|Tuple) should/, "must"],
  [/ after validation/, ""],
  [/ \(destination '.*'\)$/s, ""],
];

const savedValues = new WeakMap();
let idCounter = 0;

/** Returns a unique element id. */
export const generateId = () => `id-${++idCounter}`;

/** Returns an Error that displays `cause` at the control called `name`. */
export const createFieldError = (name, cause) => new Error(`${name}: ${cause}`);

/**
 * Returns a `catch` handler that attributes errors with one of the HTTP `statuses` to the control
 * called `name`.
 */
export const rethrowAsFieldError =
  (name, ...statuses) =>
  (error) => {
    throw statuses.includes(error.status) ? createFieldError(name, error.message) : error;
  };

/** Returns `control` wrapped with its `label` and optional `hint`. */
export function renderField(label, control, hint) {
  control.id = generateId();
  const hintElement = hint && h("p.hint", { id: `${control.id}-hint` }, hint);
  control.setAttribute("aria-describedby", `${control.id}-problem ${control.id}-hint`);
  return h(".field", h("label", { for: control.id }, label), control, hintElement);
}

const getNamedControls = (form) => [...form.elements].filter(({ name }) => name);
const serializeValue = ({ value, checked }) => JSON.stringify([value, checked]);
const serializeValues = (form) => getNamedControls(form).map(serializeValue).join();

/**
 * Returns a function that copies what has since been entered in `form` into the form that replaces
 * it, which is its argument.
 */
export function trackLaterInput(form) {
  const controls = getNamedControls(form);
  const values = controls.map(serializeValue);
  return (newForm) =>
    controls.forEach((control, index) => {
      const replacement = newForm && getNamedControls(newForm)[index];
      if (serializeValue(control) === values[index] || replacement?.name !== control.name) return;
      Object.assign(replacement, { value: control.value, checked: control.checked });
      replacement.dispatchEvent(new Event("input", { bubbles: true }));
      replacement.focus();
    });
}

/** Returns whether `form` has changed since `markClean`. */
export const isDirty = (form) =>
  savedValues.has(form) && savedValues.get(form) !== serializeValues(form);

/** Records the current values of `form` as saved. */
export const markClean = (form) => savedValues.set(form, serializeValues(form));

/**
 * Returns a form of `children` that validates, then calls `submit`; `selector` gives its classes.
 * Form-level errors appear above the last child, which holds the buttons.
 */
export function createForm(selector, submit, ...children) {
  const errorElement = h("p.problem", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    clearFormErrors(element);
    const invalidControls = [...element.elements].filter(
      (candidate) => candidate.willValidate && !candidate.validity.valid,
    );
    if (invalidControls.length)
      return showFieldErrors(
        invalidControls.map((candidate) => [candidate, getValidationMessage(candidate)]),
      );
    runExclusive(element, submit, (error) => showFormError(element, error));
  };
  const parts = [children.slice(0, -1), errorElement, children.at(-1)];
  const element = h(`form${selector}`, { onsubmit, novalidate: true }, parts);
  element.addEventListener("input", ({ target }) => clearFieldError(target));
  markClean(element);
  return element;
}

/** Displays `error` in `form`, at each control that its message names or else at form level. */
export function showFormError(form, error) {
  clearFormErrors(form);
  const errors = error.message.split(/; (?=[\w.]+: )/).map((text) => parseFieldError(form, text));
  const formErrors = errors.filter(([control]) => !control).map(([, text]) => text);
  const errorElement = form.querySelector(":scope > .problem");
  setChildren(errorElement, formErrors.join("\n"));
  if (formErrors.length) errorElement.scrollIntoView({ block: "center" });
  showFieldErrors(errors.filter(([control]) => control));
}

/** Returns [control or null, message] for `text` such as "body.dialogue.option: must…". */
function parseFieldError(form, text) {
  const [, name, subpath, cause] = text.match(FIELD_ERROR_PATTERN) ?? [];
  const path = `${name}${subpath}.`;
  const controls = getNamedControls(form);
  const matchLength = (prefix) => (prefix && path.startsWith(`${prefix}.`) ? prefix.length : 0);
  const scores = controls.map((each) => matchLength(each.getErrorPath?.()) || matchLength(each.name));
  const control = Math.max(0, ...scores) > 0 && controls[scores.indexOf(Math.max(...scores))];
  if (!control) return [null, text];
  return [control, MESSAGE_REPLACEMENTS.reduce((message, pair) => message.replace(...pair), cause)];
}

function getValidationMessage({ validity, validationMessage }) {
  if (validity.valueMissing) return "must be filled in";
  return validity.patternMismatch ? "is not written as the hint shows" : validationMessage;
}

function showFieldErrors(errors) {
  for (const [control, cause] of errors) {
    control.id ||= generateId();
    clearFieldError(control);
    const label = control.labels[0]?.textContent ?? control.ariaLabel;
    const message = /^[a-z]/.test(cause) ? `“${label}” ${cause}.` : `${label}: ${cause}`;
    const errorElement = h(
      "p.problem.at-field",
      { id: `${control.id}-problem`, role: "alert" },
      message,
    );
    control.ariaInvalid = "true";
    (control.closest(".term, .entry, .field") ?? control.parentNode).append(errorElement);
    for (let ancestor = control; ancestor; ancestor = ancestor.parentElement) {
      ancestor.hidden &&= false;
      if (ancestor instanceof HTMLDetailsElement) ancestor.open = true;
    }
  }
  const firstControl = errors[0]?.[0];
  firstControl?.focus({ preventScroll: true });
  firstControl?.scrollIntoView({ block: "center" });
}

function clearFieldError(control) {
  control.ariaInvalid = null;
  document.getElementById(`${control.id}-problem`)?.remove();
}

/** Removes all error messages from `form`. */
export function clearFormErrors(form) {
  [...form.elements].forEach(clearFieldError);
  setChildren(form.querySelector(":scope > .problem"));
}
