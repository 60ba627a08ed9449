// Example import: a preview, then an atomic import with progress.

import { readJsonLines } from "../../io/api.js";
import { createButton, runExclusive } from "../../ui/buttons.js";
import { h, setChildren } from "../../ui/dom.js";
import { createFileButton } from "../../ui/files.js";
import { buildHash, formatCount, formatNumber } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { createSelect } from "../../ui/inputs.js";
import {
  renderCard,
  renderSuccess,
  renderTable,
  renderTag,
  renderWarning,
} from "../../ui/widgets.js";
import { STALE_PREVIEW_NOTICE, renderChangeList } from "../history/diff.js";

const ACCEPTED_EXTENSIONS = ".csv,.tsv,.txt,.xlsx,.yml,.yaml,.json,.zip";
const ENCODINGS = [
  ["windows-1252", "Western European (Windows)"],
  ["macintosh", "Western European (Mac)"],
  ["windows-1250", "Central European"],
  ["windows-1251", "Cyrillic"],
  ["windows-1253", "Greek"],
  ["windows-1254", "Turkish"],
  ["windows-1255", "Hebrew"],
  ["windows-1256", "Arabic"],
  ["shift_jis", "Japanese"],
  ["gb18030", "Chinese, simplified"],
  ["big5", "Chinese, traditional"],
  ["euc-kr", "Korean"],
];

function renderImportSummary({ new: newExampleCount, known: duplicateCount, destinations, total }) {
  const newCount = destinations.filter(({ exists, left_out }) => !exists && !left_out).length;
  const countsText = `${formatCount(newExampleCount, "new example")} and ${formatCount(newCount, "new destination")}.`;
  return h(
    "p",
    newExampleCount || total ? countsText : "Nothing would change.",
    duplicateCount > 0 && ` Already known or repeated: ${formatCount(duplicateCount, "row")}.`,
  );
}

/**
 * Returns a checklist of `destinations`; `onExclude` receives the unchecked names on each change.
 */
function renderDestinationTable(destinations, onExclude) {
  const excludedNames = new Set(
    destinations
      .filter((destination) => destination.left_out)
      .map((destination) => destination.name),
  );
  const renderRow = ({ name, exists, left_out, advice, sample, rows, new: newCount }) => {
    const checkbox = h("input", { type: "checkbox", checked: !left_out });
    checkbox.onchange = () => {
      excludedNames[checkbox.checked ? "delete" : "add"](name);
      onExclude([...excludedNames]);
    };
    const title = h(".row", name, !exists && renderTag("good", "New"));
    return [
      h("label.check", checkbox, h("div", title, advice && h("p.hint", advice))),
      sample,
      formatNumber(rows),
      formatNumber(newCount),
    ];
  };
  const columns = ["Destination", "First row", "Rows", "New"];
  return h(".scroll", { tabindex: 0 }, renderTable(columns, destinations.map(renderRow)));
}

/** Returns the card that imports a file of examples into `router` through `api`. */
export function renderImportCard({ api, router, refreshStatus, announceChange }) {
  const outputElement = h(".stack", { tabindex: -1 });
  const showOutput = (...content) => {
    setChildren(outputElement, content);
    outputElement.focus();
  };
  const renderFailure = (file, message) => [
    h("h3", `${file.name} was not imported`),
    h("p.problem", { role: "alert" }, message),
  ];

  /**
   * Shows the preview of `file` below `notice`. `options` are the endpoint's `encoding`, `text` and
   * `leave_out`.
   */
  async function previewImport(file, options = {}, notice = null) {
    const query = { filename: file.name, ...options };
    const repeatPreview = (overrides) => previewImport(file, { ...options, ...overrides });
    const encodingSelect = createSelect(ENCODINGS, options.encoding ?? ENCODINGS[0][0]);
    const encodingField = renderField(
      "Language of the file",
      encodingSelect,
      "Check in the preview that accented letters look right.",
    );
    let initialPreview;
    try {
      initialPreview = await api.post("/imports", file, { ...query, preview: true });
    } catch (error) {
      const needsEncoding = options.encoding || error.message.includes("name its encoding");
      const canImportTextOnly = error.message.includes("its text alone");
      return showOutput(
        renderFailure(file, error.message),
        needsEncoding && encodingField,
        h(
          ".row",
          needsEncoding &&
            createButton("", "Read it again", () =>
              repeatPreview({ encoding: encodingSelect.value }),
            ),
          canImportTextOnly &&
            createButton("", "Use the file's text only", () => repeatPreview({ text: true })),
        ),
      );
    }
    encodingSelect.onchange = () =>
      runExclusive(encodingSelect, () => repeatPreview({ encoding: encodingSelect.value }));
    const flaggedNames = initialPreview.destinations
      .filter(({ advice }) => advice)
      .map(({ name }) => name);
    if (flaggedNames.length && !options.leave_out)
      return repeatPreview({ leave_out: flaggedNames });
    const changesElement = h(".stack");
    let latestRequestId = 0;
    const showChanges = (preview, importQuery) =>
      setChildren(
        changesElement,
        renderImportSummary(preview),
        preview.notes.length > 0 && renderWarning(preview.notes.map((note) => h("p", note))),
        renderChangeList(preview),
        h(
          ".row",
          (preview.new > 0 || preview.total > 0) &&
            createButton(
              ".primary",
              preview.new ? `Import ${formatCount(preview.new, "example")}` : "Import",
              () => runImport(file, importQuery, preview.etag),
            ),
          createButton("", "Cancel", () => showOutput()),
        ),
      );
    const onExclude = async (names) => {
      const [requestId, importQuery] = [++latestRequestId, { ...query, leave_out: names }];
      options = { ...options, leave_out: names };
      setChildren(changesElement, h("p.hint", "Reading the file again…"));
      const preview = await api
        .post("/imports", file, { ...importQuery, preview: true })
        .catch((error) => error);
      if (requestId !== latestRequestId) return;
      if (preview instanceof Error)
        setChildren(changesElement, h("p.problem", { role: "alert" }, preview.message));
      else showChanges(preview, importQuery);
    };
    showChanges(initialPreview, query);
    showOutput(
      h("h3", `Preview of ${file.name}`),
      notice && renderWarning(notice),
      options.encoding && encodingField,
      h("p.hint", "Untick a destination to leave its rows out."),
      renderDestinationTable(initialPreview.destinations, onExclude),
      changesElement,
    );
  }

  async function runImport(file, query, etag) {
    const progressBar = h("progress", { "aria-label": "Import" });
    const note = h("span.hint", "Sending the file…");
    const abortController = new AbortController();
    showOutput(
      h("h3", `Importing ${file.name}`),
      progressBar,
      h(
        ".row.between",
        note,
        createButton(".small", "Stop", () => abortController.abort()),
      ),
    );
    try {
      const request = {
        body: file,
        query,
        etag,
        accept: "application/x-ndjson",
        signal: abortController.signal,
      };
      for await (const { done, total, result, entry, error } of readJsonLines(
        await api.send("POST", "/imports", request),
      )) {
        if (error?.code === "precondition_failed")
          return previewImport(file, query, STALE_PREVIEW_NOTICE);
        if (error) return showOutput(renderFailure(file, error.message));
        if (result) {
          const destinationsLink = h(
            "a",
            { href: buildHash(router.name, "destinations") },
            "See the destinations",
          );
          const message = `Imported ${formatCount(result.new, "example")}.`;
          announceChange(api.attachUndo(result, entry), message, () => showOutput());
          return showOutput(renderSuccess(h("p", `${message} `, destinationsLink)));
        }
        Object.assign(progressBar, { max: total || 1, value: done });
        setChildren(
          note,
          done < total
            ? `${formatNumber(done)} of ${formatCount(total, "row")}. Calls go on meanwhile.`
            : "Saving…",
        );
      }
      throw new Error("The connection was lost.");
    } catch (error) {
      if (error.status) return showOutput(renderFailure(file, error.message));
      // Without the final NDJSON line, it is unknown whether the import was committed.
      showOutput(
        renderWarning(
          "The import was cut off. Either all of the file was saved or none; choose it again to see which.",
        ),
      );
    } finally {
      refreshStatus();
    }
  }

  const dropZone = h(".stack.drop");
  dropZone.append(
    h(
      "p",
      "A spreadsheet (Excel, CSV or TSV) with the columns “text” and “destination”, a zipped folder of recordings for each destination, or an export from Rasa, Dialogflow or Amazon Lex. You see a preview before anything is saved.",
    ),
    h(
      ".row",
      createFileButton("Choose a file", previewImport, { dropZone, accept: ACCEPTED_EXTENSIONS }),
      h("span.hint.wide-only", "or drop one here"),
    ),
  );
  return renderCard("Import examples", dropZone, outputElement);
}
