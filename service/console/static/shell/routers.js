// Router creation, empty or from an archive.

import { createRouterApi, serviceApi, showIfEditable } from "../io/api.js";
import { ROUTER_FIELDS } from "../pages/settings/fields.js";
import { sendWithForgetConfirmation } from "../pages/settings/data-loss.js";
import { createButton } from "../ui/buttons.js";
import { openDialog } from "../ui/dialogs.js";
import { h } from "../ui/dom.js";
import { createEditor } from "../ui/editor.js";
import { buildHash } from "../ui/format.js";
import { createFieldError, renderField, rethrowAsFieldError } from "../ui/forms.js";
import { renderCard, renderEmptyState, renderHeading } from "../ui/widgets.js";

const ROUTER_NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}";

/** Opens the router creation dialog, and navigates to the created router. */
export async function openNewRouterDialog() {
  const { router: scopedRouterName, language } = await serviceApi.get("/service"); // set for a router-scoped key
  const properties = { name: "name", required: true, pattern: ROUTER_NAME_PATTERN };
  const nameInput = h("input", {
    ...properties,
    value: scopedRouterName,
    readonly: Boolean(scopedRouterName),
  });
  const archiveInput = h("input", { name: "archive", type: "file", accept: ".callrouter" });
  const editor = createEditor(ROUTER_FIELDS, { language });
  const [languageField] = editor.renderFields("language");
  archiveInput.onchange = () => (languageField.hidden = archiveInput.files.length > 0);
  const handleSubmit = async () => {
    const { routers } = await serviceApi.get("/routers");
    if (routers.some((router) => router.name === nameInput.value)) {
      throw createFieldError("name", `There already is a router named ${nameInput.value}.`);
    }
    const [api, [file]] = [createRouterApi(nameInput.value), archiveInput.files];
    if (!file) return void (await api.put("", editor.getChanges()));
    const restoreArchive = (query) => api.put("/archive", file, query);
    return Boolean(
      await sendWithForgetConfirmation(restoreArchive).catch(
        rethrowAsFieldError("archive", 413, 415, 422),
      ),
    );
  };
  const body = [
    renderField(
      "Name",
      nameInput,
      "Letters, digits, dashes and dots, without spaces, such as help-line.",
    ),
    languageField,
    renderField(
      "Start from an exported router",
      archiveInput,
      "Optional. A .callrouter file, to make a copy.",
    ),
  ];
  if (
    await openDialog({ title: "New router", body, confirm: "Create router", submit: handleSubmit })
  ) {
    history.pushState(null, "", buildHash(nameInput.value, "destinations"));
    dispatchEvent(new HashChangeEvent("hashchange")); // even if the hash is unchanged
  }
}

/** Returns the page content for a service without routers. */
export const renderWelcomePage = () => [
  renderHeading("Welcome"),
  renderCard(
    null,
    renderEmptyState(
      "phone",
      showIfEditable("Create your first router") || "There is no router yet",
      "A router answers one phone line. It hears what callers want, offers them destinations, and learns from what they choose.",
      showIfEditable(createButton(".primary", "Create a router", openNewRouterDialog)),
    ),
  ),
];
