// The directory: search, import from a spreadsheet, and editing of single entries.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { h, setChildren } from "../../ui/dom.js";
import { createFileButton } from "../../ui/files.js";
import { formatNumber, normalizeSearchText } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { renderCard, renderHeading, renderTable } from "../../ui/widgets.js";
import { confirmChanges } from "../history/diff.js";

const MAX_ROWS = 50;
const LABELS = {
  name: "Name",
  extension: "Extension",
  target: "Target",
  department: "Department",
  aliases: "Aliases",
};

const formatCell = (entry, field) => [entry[field] ?? []].flat().join("; ");

/** Resolves to the response if the operator confirms the import of `file`. */
function importFile(api, file) {
  const upload = (preview, etag) =>
    api.put("/directory", file, { filename: file.name, preview }, etag);
  return confirmChanges(
    () => upload(true),
    () => ({
      title: `Replace the directory with ${file.name}?`,
      description: "People who are not in the file are removed. History can undo this.",
      confirm: "Replace",
      submit: (etag) => upload(false, etag),
    }),
  );
}

/** Opens a form for `entry`, and passes the edited entry to `save`. */
function editEntry(entry, save) {
  const inputs = Object.keys(LABELS).map((name) =>
    h("input", { name, value: formatCell(entry, name), required: ["name", "target"].includes(name) }),
  );
  return openDialog({
    title: entry.name ?? "New person",
    body: inputs.map((input) => renderField(LABELS[input.name], input)),
    confirm: "Save",
    submit: () => {
      const fields = Object.fromEntries(inputs.map(({ name, value }) => [name, value || null]));
      const aliases = (fields.aliases ?? "").split(";").filter((alias) => alias.trim());
      return save({ ...fields, aliases });
    },
  });
}

/** Resolves to the Directory page content for `context`. */
export async function renderDirectoryPage({ api, announceChange, reload }) {
  const response = await api.send("GET", "/directory");
  const { entries } = await response.json();
  const announce = async (result) => {
    if (!result) return;
    await reload();
    announceChange(result, "Saved the directory.");
  };
  const replaceEntry = (old, ...added) => {
    const body = { entries: [...entries.filter((entry) => entry !== old), ...added] };
    return api.put("/directory", body, {}, response.headers.get("ETag"));
  };
  const openEditor = async (entry) =>
    announce(await editEntry(entry, (edited) => replaceEntry(entry, edited)));
  const removeEntry = async (entry) => announce(await replaceEntry(entry));
  const listCells = (entry) => Object.keys(LABELS).map((field) => formatCell(entry, field));
  const renderRow = (entry) => [
    ...listCells(entry),
    showIfEditable(
      h(
        ".row",
        createButton(".small", "Edit", () => openEditor(entry), `Edit ${entry.name}`),
        createButton(".small", "Remove", () => removeEntry(entry), `Remove ${entry.name}`),
      ),
    ),
  ];
  const results = h(".stack");
  const showResults = (text) => {
    const query = normalizeSearchText(text.trim());
    const matches = entries.filter((entry) =>
      normalizeSearchText(listCells(entry).join(" ")).includes(query),
    );
    const rows = matches.slice(0, MAX_ROWS).map(renderRow);
    setChildren(
      results,
      rows.length > 0 && renderTable([...Object.values(LABELS), "Actions"], rows),
      h("p.hint", `Showing ${rows.length} of ${formatNumber(matches.length)}.`),
    );
  };
  const search = h("input", { type: "search", oninput: () => showResults(search.value) });
  showResults("");
  const card = renderCard(null, renderField("Search", search), results);
  const onFile = async (file) => announce(await importFile(api, file));
  return [
    renderHeading(
      "Directory",
      "People whom callers reach by name or extension. A spreadsheet needs the columns name and target.",
      showIfEditable([
        createFileButton("Import a spreadsheet…", onFile, {
          dropZone: card,
          accept: ".csv,.tsv,.txt,.xlsx",
        }),
        createButton(".primary", "New person", () => openEditor({})),
      ]),
    ),
    card,
  ];
}
