// Form editing. Only changed fields are sent, which preserves concurrent changes to other fields.

import { session } from "../io/api.js";
import { createButton } from "./buttons.js";
import { confirmDiscard } from "./dialogs.js";
import { h } from "./dom.js";
import { createForm, isDirty, markClean, renderField, trackLaterInput } from "./forms.js";

const isObject = (value) => value?.constructor === Object;

/** Returns the JSON Merge Patch from `before` to `after`; null removes a key. */
function computeMergePatch(before, after) {
  const entries = Object.keys({ ...before, ...after })
    .filter((key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]))
    .map((key) => {
      const [oldValue, newValue] = [before, after].map((object) =>
        Object.hasOwn(object, key) ? object[key] : null,
      );
      return [
        key,
        isObject(oldValue) && isObject(newValue) ? computeMergePatch(oldValue, newValue) : newValue,
      ];
    });
  return Object.fromEntries(entries);
}

/**
 * Returns {renderFields, getChanges} for the object `stored`. `fields` maps each name (dotted if
 * nested) to `label`, `input`, `hint` and an optional `isVisible(values)`. `choices` is passed to
 * each input factory.
 */
export function createEditor(fields, stored, choices) {
  const controls = new Map();
  const initial = {};
  const current = {};
  const setValue = (values, name, value) => {
    const [outerKey, innerKey] = name.split(".");
    values[outerKey] = innerKey ? { ...values[outerKey], [innerKey]: value } : value;
  };
  const syncValues = () => {
    controls.forEach(({ getValue }, name) => setValue(current, name, getValue()));
    controls.forEach(
      ({ node }, name) => (node.hidden = fields[name].isVisible?.(current) === false),
    );
  };
  function createControl(name) {
    const { label, input: createInput, hint } = fields[name];
    const value = name.split(".").reduce((part, key) => part?.[key], stored);
    const { element, getValue } = createInput(value, choices);
    const node = label && element.labels ? renderField(label, element, hint) : element;
    element.name = name;
    node.addEventListener("input", syncValues);
    controls.set(name, { node, getValue });
    setValue(initial, name, getValue());
    return node;
  }
  return {
    renderFields(...names) {
      const nodes = names.map(createControl);
      syncValues();
      return nodes;
    },
    getChanges() {
      syncValues();
      return computeMergePatch(initial, current);
    },
  };
}

/**
 * Returns a form of `children` whose Save bar is visible while it is dirty. `save` receives the
 * changes of `editor` and resolves to the response, or false if cancelled. `rerender` receives that
 * response, or nothing on discard. A read-only key disables the form.
 */
export function createEditForm({ selector, editor, save, rerender }, ...children) {
  const handleSubmit = async () => {
    const restoreLaterInput = trackLaterInput(element);
    const saved = await save(editor.getChanges());
    if (!saved) return;
    markClean(element);
    await rerender(saved);
    restoreLaterInput(document.querySelector("form[data-editor]"));
  };
  const handleDiscard = async () => (await confirmDiscard([element])) && rerender();
  const saveBar = h(
    ".card.save.row.between",
    { hidden: true },
    h("span.hint", "Not saved yet"),
    h(".row", createButton("", "Cancel", handleDiscard), h("button.primary", "Save changes")),
  );
  const element = createForm(selector, handleSubmit, children, saveBar);
  element.dataset.editor = "";
  element.addEventListener("input", () => (saveBar.hidden = !isDirty(element)));
  if (session.canEdit) return element;
  element.querySelectorAll("button").forEach((control) => control.remove());
  for (const control of element.elements) control.disabled = true;
  return element;
}
