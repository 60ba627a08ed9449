// Operator actions on one call, shared by all call lists.

import { showIfEditable } from "../../io/api.js";
import { createButton, showToast } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { quoteText } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { pickDestination } from "../destinations/picker.js";
import { createAddCheckButton } from "../quality/checks.js";

/**
 * Opens a dialog to edit `transcript` of the call or example at `path`; calls `refresh` after
 * saving.
 */
export async function correctTranscript({ api, announceChange }, path, transcript, refresh) {
  const textInput = h("input", {
    name: "text",
    value: transcript,
    required: true,
    maxlength: 2000,
  });
  const hint = "The router will hear these words better. A # stands for a hidden number.";
  const corrected = await openDialog({
    title: "Correct the words",
    body: renderField("What was really said", textInput, hint),
    confirm: "Save",
    submit: () => api.put(`${path}/transcript`, { text: textInput.value }),
  });
  if (!corrected) return;
  await refresh();
  announceChange(corrected, `Corrected to ${quoteText(corrected.transcript)}.`, refresh);
}

/**
 * Prompts for the destination of `call`; resolves to the response from `api`, or false if
 * cancelled.
 */
export const assignCall = (api, call) =>
  pickDestination(api, {
    title: "Where does this call belong?",
    description: quoteText(call.transcript),
    confirm: "Teach",
    submit: (destination) => api.put(`/calls/${call.call_id}/destination`, { destination }),
  });

/** Returns the message that confirms a call's assignment to `destination` in `router`. */
export const describeAssignment = (router, destination) =>
  router.frozen
    ? `This belongs to ${destination}. It counts once learning is unfrozen.`
    : `Taught: this belongs to ${destination}.`;

/**
 * Returns the action buttons for `call`, or false for a read-only key. `refresh` runs after a
 * correction or erasure.
 */
export function renderCallActions(context, call, refresh) {
  const { api, announceChange, refreshStatus } = context;
  const path = `/calls/${call.call_id}`;
  const handleAssign = async () => {
    const assigned = await assignCall(api, call);
    if (!assigned) return;
    await refresh();
    announceChange(assigned, describeAssignment(context.router, assigned.destination), refresh);
  };
  const handleErase = async () => {
    const isErased = await openDialog({
      title: "Erase this call?",
      body: [
        call.transcript && h("p", quoteText(call.transcript)),
        h("p", "The router will answer as if it had never happened. This cannot be undone."),
      ],
      confirm: "Erase",
      danger: true,
      submit: async () => void (await api.delete(path)),
    });
    if (!isErased) return;
    showToast("The call is erased and unlearned.");
    refreshStatus();
    await refresh();
  };
  const handleCorrect = () => correctTranscript(context, path, call.transcript, refresh);
  return showIfEditable(
    h(
      ".row.actions",
      call.transcript && [
        createButton(".small.quiet", "Words", handleCorrect),
        createButton(".small.quiet", "Destination", handleAssign),
        createAddCheckButton(context, call, ".small.quiet"),
      ],
      createButton(".small.quiet.risky", "Erase", handleErase),
    ),
  );
}
