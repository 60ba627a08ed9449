// Destination search and selection.

import { openDialog } from "../../ui/dialogs.js";
import { h, setChildren } from "../../ui/dom.js";
import { normalizeSearchText } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";

/** Returns the `destinations` that contain every word of `query`, sorted by name. */
export function filterDestinations(destinations, query) {
  const words = normalizeSearchText(query).split(" ");
  const getSearchText = ({ name, prompt, target }) =>
    [name, prompt, target].map(normalizeSearchText).join(" ");
  return destinations
    .filter((destination) => words.every((word) => getSearchText(destination).includes(word)))
    .sort((a, b) => a.name.localeCompare(b.name, [], { sensitivity: "base" }));
}

/**
 * Opens a dialog of the destinations from `api`, without `excludedName`. `submit` receives the
 * selected name; resolves like `openDialog`.
 */
export async function pickDestination(
  api,
  { description, excludedName, submit, ...dialogOptions },
) {
  const { destinations } = await api.get("/destinations");
  const candidates = destinations.filter(({ name }) => name !== excludedName);
  if (!candidates.length) throw new Error("There is no other destination yet. Add one first.");
  const list = h("select", { size: 8, required: true });
  const searchInput = h("input", { type: "search", autofocus: true });
  searchInput.oninput = () => {
    const matches = filterDestinations(candidates, searchInput.value);
    setChildren(
      list,
      matches.map(({ name, paused }) => h("option", { value: name }, name, paused && " (paused)")),
    );
    if (matches.length === 1) list.selectedIndex = 0;
  };
  searchInput.oninput();
  const body = [
    description && h("p", description),
    renderField("Search", searchInput),
    renderField("Destination", list),
  ];
  return openDialog({ ...dialogOptions, body, submit: () => submit(list.value) });
}
