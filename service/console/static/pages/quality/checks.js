// Checks: regression tests of utterances against their expected destinations.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { h, setChildren } from "../../ui/dom.js";
import { formatCount, formatNumber, quoteText } from "../../ui/format.js";
import { createForm, markClean, renderField } from "../../ui/forms.js";
import { createSelect } from "../../ui/inputs.js";
import {
  renderCard,
  renderEmptyState,
  renderHeading,
  renderSuccess,
  renderTable,
  renderTag,
  renderWarning,
} from "../../ui/widgets.js";
import { renderDestinationLink } from "../destinations/notices.js";

const ENDINGS = {
  transfer: "Any transfer",
  fallback: "The fallback",
  hang_up: "A hang-up",
  return: "The phone system's own flow",
  question: "Another question",
};

function announceCheck({ announceChange }, check, refresh) {
  const { text, destination, problem } = check;
  const expectation = destination ? `must reach ${destination}` : "must be rejected";
  const failureMessage = problem ? ` It fails now. ${problem}` : "";
  announceChange(
    check,
    `Check added: ${quoteText(text)} ${expectation}.${failureMessage}`,
    refresh,
  );
}

/**
 * Returns a button with `classSelector` that saves the call `call_id` as a check through
 * `context.api`. The expected destination is the call's label, or else its first option.
 */
export function createAddCheckButton(context, { call_id }, classSelector) {
  const handleAdd = async () =>
    announceCheck(context, await context.api.post("/checks", { call_id }), () => {});
  return createButton(classSelector, "Add as check", handleAdd);
}

function renderNewCheckForm(context, destinations, reloadChecks) {
  const textInput = h("input", { name: "text", required: true, maxlength: 2000 });
  const destinationOptions = destinations.map(({ name }) => [name, name]);
  const expectedSelect = createSelect([
    ...destinationOptions,
    ["", "Nowhere: it must be rejected"],
  ]);
  const handleSubmit = async () => {
    const check = { text: textInput.value, destination: expectedSelect.value || null };
    const added = await context.api.post("/checks", check);
    if (textInput.value === check.text) {
      textInput.value = "";
      markClean(element);
    }
    await reloadChecks();
    announceCheck(context, added, reloadChecks);
  };
  const element = createForm(
    ".stack",
    handleSubmit,
    h(
      ".pair",
      renderField("When a caller says", textInput),
      renderField("It must reach", expectedSelect),
    ),
    h(".row", h("button.primary", "Add check"), h("span.hint", "Or add any call from Calls.")),
  );
  return renderCard(null, element);
}

/** Resolves to the Checks page content for `context`. */
export async function renderChecksPage(context) {
  const { api, router, announceChange } = context;
  const list = h(".stack.checks");
  const renderRow = ({ check_id, text, dialogue, destination, passed, problem }) => {
    const handleRemove = async () => {
      const removed = await api.delete(`/checks/${check_id}`);
      await reloadChecks();
      announceChange(removed, `Removed the check ${quoteText(text)}.`, reloadChecks);
    };
    return [
      text,
      destination
        ? renderDestinationLink(router, destination)
        : h("span.hint", dialogue ? (dialogue.target ?? ENDINGS[dialogue.ending]) : "Nowhere"),
      h("div", passed ? renderTag("good", "Passes") : [renderTag("bad", "Fails"), " ", problem]),
      showIfEditable(
        createButton(".small.quiet", "Remove", handleRemove, `Remove ${quoteText(text)}`),
      ),
    ];
  };
  async function reloadChecks() {
    const { checks, failing, pending } = await api.get("/checks");
    if (!checks.length) {
      const text = "Keep the requests that matter most. You are warned when a change breaks one.";
      return setChildren(list, renderCard(null, renderEmptyState("shield", "No checks yet", text)));
    }
    const checkCountText = formatCount(checks.length, "check");
    setChildren(
      list,
      failing
        ? renderWarning(`Failing: ${formatNumber(failing)} of ${checkCountText}.`)
        : renderSuccess(`All pass: ${checkCountText}.`),
      pending && h("p.hint", "The router is updating, so these may still change."),
      renderCard(
        null,
        renderTable(["Caller says", "Must reach", "Now", ""], checks.map(renderRow)),
      ),
    );
  }
  const [{ destinations }] = await Promise.all([api.get("/destinations"), reloadChecks()]);
  return [
    renderHeading(
      "Checks",
      "They run after each change and as the router learns, and never teach it.",
    ),
    showIfEditable(renderNewCheckForm(context, destinations, reloadChecks)),
    list,
  ];
}
