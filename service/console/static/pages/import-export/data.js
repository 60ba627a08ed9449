// Example import, and router export, restore and deletion.

import { session, showIfEditable } from "../../io/api.js";
import { createButton, showToast } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { createDownloadButton, createFileButton } from "../../ui/files.js";
import { createFieldError, renderField } from "../../ui/forms.js";
import { renderCard, renderHeading } from "../../ui/widgets.js";
import { fetchDeletionWarning } from "../destinations/references.js";
import { confirmChanges } from "../history/diff.js";
import { sendWithForgetConfirmation } from "../settings/data-loss.js";
import { renderImportCard } from "./import.js";

async function deleteRouter({ api, router }) {
  const nameInput = h("input", {
    name: "name",
    required: true,
    autocomplete: "off",
    autofocus: true,
  });
  const isDeleted = await openDialog({
    title: `Delete the router ${router.name}?`,
    body: [
      h(
        "p",
        "Its phone lines will stop working, and its destinations, calls, learning and history will be gone for good.",
      ),
      await fetchDeletionWarning({ api, router }, ""),
      renderField("Type its name to confirm", nameInput),
    ],
    confirm: "Delete router",
    danger: true,
    submit: async () => {
      if (nameInput.value.trim() !== router.name)
        throw createFieldError("name", `It is ${router.name}.`);
      await api.delete("");
    },
  });
  if (!isDeleted) return;
  showToast(`Deleted the router ${router.name}.`);
  location.hash = "#/";
}

async function restoreArchive({ api, router, announceChange }, file) {
  let confirmedQuery;
  const uploadArchive = (preview, etag) =>
    api.put("/archive", file, { ...confirmedQuery, replace: true, preview }, etag);
  const fetchPreview = () =>
    sendWithForgetConfirmation((query) => {
      confirmedQuery = query;
      return uploadArchive(true);
    });
  const dialogOptions = {
    title: `Restore ${router.name} from ${file.name}?`,
    description:
      "The router becomes what the file holds, in one step that History can take back. Calls go on.",
    confirm: "Restore",
    submit: (etag) => uploadArchive(false, etag),
  };
  const restored = await confirmChanges(fetchPreview, () => dialogOptions);
  if (restored) announceChange(restored, `Restored from ${file.name}.`);
}

/** Returns the Import and export page content for `context`. */
export function renderImportExportPage(context) {
  const { api, router } = context;
  const backupCard = renderCard(
    "Back up and restore",
    h(
      "p",
      "One file holds the router's settings, destinations, calls and learning. Restore it here, or give it to “New router” for a copy that answers the same.",
    ),
  );
  backupCard.append(
    h(
      ".row",
      createDownloadButton(
        "Export router",
        () => api.getBlob("/archive"),
        `${router.name}.callrouter`,
      ),
      showIfEditable(
        createFileButton("Restore from a file…", (file) => restoreArchive(context, file), {
          dropZone: backupCard,
          accept: ".callrouter",
        }),
      ),
    ),
  );
  const configCard = renderCard(
    "Configuration as YAML",
    h(
      "p",
      "All that you have written, without the calls, to read or to keep in version control. “callrouter config apply” applies such a file.",
    ),
    h(
      ".row",
      createDownloadButton("Export YAML", () => api.getBlob("/config"), `${router.name}.yml`),
    ),
  );
  const title = renderHeading("Import and export", "Move examples and routers in and out.");
  if (!session.canEdit) return [title, backupCard, configCard];
  return [
    title,
    renderImportCard(context),
    configCard,
    h(
      ".columns.uneven.level",
      backupCard,
      renderCard(
        "Delete the router",
        h("p", "This cannot be undone. Export it first if you may want it again."),
        h(
          ".row",
          createButton(".risky", "Delete router…", () => deleteRouter(context)),
        ),
      ),
    ),
  ];
}
