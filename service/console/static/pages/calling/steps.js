// Client for test dialogues, using the same endpoint as a telephony platform.

import { h } from "../../ui/dom.js";
import { buildHash } from "../../ui/format.js";
import { renderCard, renderEmptyState } from "../../ui/widgets.js";

/** Resolves to the first step of a new test dialogue on `api`. */
export const startDialogue = (api) => api.post("/dialogue", { test: true });

/**
 * Resolves to the step after `state`. The turn is {speech}, {digits}, or {} for no input or an
 * unanswered transfer.
 */
export const advanceDialogue = (api, { state }, { speech, digits }) =>
  speech instanceof File
    ? api.postUtterance("/dialogue", speech, { state })
    : api.post("/dialogue", { state, text: speech, digits });

/** Returns whether the step type `step` expects caller input. */
export const isQuestion = ({ step }) => ["listen", "offer", "menu", "collect"].includes(step);

/**
 * Returns a sentence for the terminal `step` with its `destination` and `target`, or undefined for
 * other steps.
 */
export const describeFinalStep = ({ step, destination, target, is_fallback }) =>
  ({
    transfer: `Transferred to ${is_fallback ? "the fallback" : destination}${target ? `, at ${target}` : ""}.`,
    hang_up: "The router hangs up.",
    return: "The call returns to your phone system's own flow.",
  })[step];

/** Returns the empty-state card for a `router` without destinations. */
export const renderNoDestinations = (router) =>
  renderCard(
    null,
    renderEmptyState(
      "signpost",
      "There is nowhere to send a call yet",
      "Add a destination or two, with an example of what their callers say.",
      h("a.button.primary", { href: buildHash(router.name, "destinations") }, "Go to destinations"),
    ),
  );
