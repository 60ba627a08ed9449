// Dialog that creates a destination and its first example atomically.

import { getDestinationPath } from "../../io/api.js";
import { openDialog } from "../../ui/dialogs.js";
import { h, setChildren } from "../../ui/dom.js";
import { createEditor } from "../../ui/editor.js";
import { buildHash } from "../../ui/format.js";
import { renderField, rethrowAsFieldError } from "../../ui/forms.js";
import { createExampleInput } from "../../ui/speech.js";
import { DESTINATION_FIELDS } from "./fields.js";

/**
 * Opens the creation dialog for `router`, saves through `api` and navigates to the new destination.
 */
export async function addDestination({ api, router, announceChange }) {
  const editor = createEditor(DESTINATION_FIELDS, {});
  const exampleInput = createExampleInput(api);
  const recordingControls = h(".stack.tight");
  const handleSubmit = () => {
    const { name, ...details } = editor.getChanges();
    const query = { destination: "new", details: JSON.stringify(details) };
    return exampleInput
      .post(`${getDestinationPath(name)}/examples`, query)
      .catch(rethrowAsFieldError("name", 409));
  };
  const created = await openDialog({
    title: "New destination",
    body: [
      editor.renderFields("name"),
      h(
        ".stack.tight",
        renderField(
          "What might a caller say?",
          exampleInput.textInput,
          "Type one example, or say it.",
        ),
        recordingControls,
      ),
      editor.renderFields("prompt", "target"),
    ],
    confirm: "Add destination",
    submit: handleSubmit,
    onOpen: (element) => setChildren(recordingControls, exampleInput.createButtons(element)),
  });
  if (!created) return;
  announceChange(created, `Added ${created.destination}. Callers can be offered it from now on.`);
  location.hash = buildHash(router.name, "destinations", created.destination);
}
