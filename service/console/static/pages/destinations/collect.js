// The input for the numbers that a destination asks its callers for.

import { createButton } from "../../ui/buttons.js";
import { createIcon, h } from "../../ui/dom.js";
import { renderField } from "../../ui/forms.js";

const MAX_DIGITS = 30;

/** Returns one line with the name, the length and the question of a collected field. */
export const formatCollectField = ({ name, prompt, min_digits, max_digits }) =>
  `${name}, ${[...new Set([min_digits, max_digits])].join(" to ")} digits. ${prompt}`;

/** Returns an input for the list `fields`. */
export function createCollectInput(fields = []) {
  const readers = new Map();
  const list = h(".stack");
  const notifyChange = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  function addRow({ name = "", prompt = "", min_digits = "", max_digits = "" }) {
    const createInput = (properties) => h("input", { name: "collect", ...properties });
    const createLengthInput = (value) =>
      createInput({ type: "number", required: true, min: 1, max: MAX_DIGITS, value });
    const nameInput = createInput({ value: name, required: true, maxlength: 40 });
    const promptInput = createInput({ value: prompt, maxlength: 500 });
    const [minInput, maxInput] = [min_digits, max_digits].map(createLengthInput);
    const removeButton = createButton(".quiet", "Remove", () => {
      readers.delete(row);
      row.remove();
      addButton.focus();
      notifyChange();
    });
    const row = h(
      ".stack.tight",
      renderField("What the number is", nameInput, "Such as “account number”. The agent sees it."),
      renderField("Question", promptInput, "If empty, “What is your …?”"),
      h(".row", renderField("Fewest digits", minInput), renderField("Most digits", maxInput)),
      h(".row", removeButton),
    );
    readers.set(row, () => ({
      name: nameInput.value.trim(),
      prompt: promptInput.value.trim(),
      min_digits: Number(minInput.value),
      max_digits: Number(maxInput.value),
    }));
    list.append(row);
    return nameInput;
  }
  const addButton = createButton("", [createIcon("plus"), "Ask for a number"], () => {
    addRow({}).focus();
    notifyChange();
  });
  fields.forEach(addRow);
  const getValue = () => [...readers.values()].map((read) => read());
  return { element: h(".stack", list, h(".row", addButton)), getValue };
}
