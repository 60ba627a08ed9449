// One cluster of calls in the review queue, and the actions that resolve it.

import { showIfEditable } from "../../io/api.js";
import { playAudio } from "../../io/audio.js";
import { createButton } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { createIcon, h, setChildren } from "../../ui/dom.js";
import { createEditor } from "../../ui/editor.js";
import {
  describeDecision,
  formatCount,
  formatDateTime,
  formatNumber,
  quoteText,
} from "../../ui/format.js";
import { rethrowAsFieldError } from "../../ui/forms.js";
import { DESTINATION_FIELDS } from "../destinations/fields.js";
import { pickDestination } from "../destinations/picker.js";
import { correctTranscript } from "./corrections.js";

const MAX_SAMPLES = 3;

function describeCall(call) {
  const options = call.options
    .slice(0, call.asked ?? undefined)
    .map((option) => option.destination);
  const declined = `Turned down ${options.slice(0, 3).join(", ")}${options.length > 3 ? "…" : ""}`;
  const outcome = call.outcome === "none_of_these" ? declined : describeDecision(call).label;
  return [
    formatDateTime(call.time),
    outcome,
    call.suggestion && `Second try went to ${call.suggestion}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function renderCallEntry(context, call, { uncheckedIds, refresh }, onSelectionChange) {
  const path = `/calls/${call.call_id}`;
  const checkbox = h("input", { type: "checkbox", checked: !uncheckedIds.has(call.call_id) });
  checkbox.onchange = () => {
    uncheckedIds[checkbox.checked ? "delete" : "add"](call.call_id);
    onSelectionChange();
  };
  const transcriptElement = h(
    "div",
    h("span", call.transcript),
    call.other_tries.map((each) => h("p", `Also said ${quoteText(each.transcript)}`)),
    h("p.hint", describeCall(call)),
  );
  const handleCorrect = () => correctTranscript(context, path, call.transcript, refresh);
  const playRecording = async () => playAudio(await context.api.getBlob(`${path}/audio`));
  return h(
    "li",
    h("label.check.grow", showIfEditable(checkbox), transcriptElement),
    h(
      ".row",
      call.audio && createButton(".small", [createIcon("play"), "Listen"], playRecording),
      showIfEditable(createButton(".small.quiet", "Correct words", handleCorrect)),
    ),
  );
}

function renderGroupActions({ api, router }, { suggestion }, getCheckedCalls, onResolved) {
  const frozenNote = router.frozen ? ", to count once learning is unfrozen" : "";
  const requireCheckedCalls = () => {
    if (!getCheckedCalls().length) throw new Error("No call in this group is ticked.");
    return getCheckedCalls();
  };
  const postReviewAction = (path, requestFields) =>
    api.post(`/review/${path}`, {
      call_ids: requireCheckedCalls()
        .flatMap((call) => [call, ...call.other_tries])
        .map((call) => call.call_id),
      ...requestFields,
    });
  const assignCalls = async (destination) => ({
    ...(await postReviewAction("assign", { destination })),
    outcome: `given to ${destination}${frozenNote}`,
  });
  const assignToExisting = () =>
    pickDestination(api, {
      title: `Give ${formatCount(requireCheckedCalls().length, "call")} to…`,
      confirm: "Give",
      submit: assignCalls,
    });
  const assignToNew = () => {
    const editor = createEditor(DESTINATION_FIELDS, {});
    const handleSubmit = async () => {
      const { name, ...details } = editor.getChanges();
      const requestFields = { destination: name, create: true, ...details };
      const created = await postReviewAction("assign", requestFields).catch(
        rethrowAsFieldError("name", 409),
      );
      return { ...created, outcome: `given to the new destination ${name}${frozenNote}` };
    };
    const description = `It will learn from ${formatCount(requireCheckedCalls().length, "call")} like ${quoteText(requireCheckedCalls()[0].transcript)}.`;
    const body = [h("p", description), editor.renderFields("name", "prompt", "target")];
    return openDialog({
      title: "New destination",
      body,
      confirm: "Create destination",
      submit: handleSubmit,
    });
  };
  const dismissCalls = async () => ({
    ...(await postReviewAction("dismiss")),
    outcome: "dismissed",
  });
  const createActionButton = (classSelector, label, action) =>
    createButton(classSelector, label, async () => onResolved(await action()));
  return h(
    ".row",
    suggestion &&
      createActionButton(".primary", `Give to ${suggestion}`, () => assignCalls(suggestion)),
    createActionButton(suggestion ? "" : ".primary", "New destination…", assignToNew),
    createActionButton("", suggestion ? "Give to another…" : "Give to…", assignToExisting),
    createActionButton(".quiet", "Dismiss", dismissCalls),
  );
}

/**
 * Returns list items spaced evenly over `calls`, so that the least typical ones are visible too.
 */
function renderSamples(calls) {
  const otherTranscripts = [...new Set(calls.map((call) => call.transcript))].slice(1);
  const sampleCount = Math.min(MAX_SAMPLES, otherTranscripts.length);
  return Array.from({ length: sampleCount }, (_, i) =>
    h("li", otherTranscripts[Math.ceil(((i + 1) * otherTranscripts.length) / sampleCount) - 1]),
  );
}

/**
 * Returns the card for `group`. `reviewState` has the call id sets `uncheckedIds` and
 * `expandedIds`, and `refresh`. `onResolved` receives each action's result.
 */
export function renderGroupCard(context, group, reviewState, onResolved) {
  const { calls, size } = group;
  const getCheckedCalls = () => calls.filter((call) => !reviewState.uncheckedIds.has(call.call_id));
  const summary = h("summary");
  const updateSummary = () =>
    setChildren(
      summary,
      size === 1 ? "See the call" : `See all ${formatNumber(size)} calls`,
      getCheckedCalls().length < size && ` (${formatNumber(getCheckedCalls().length)} ticked)`,
    );
  updateSummary();
  const list = h("ul.entries");
  const ontoggle = ({ target }) => {
    calls.forEach((call) => reviewState.expandedIds[target.open ? "add" : "delete"](call.call_id));
    if (list.firstChild) return;
    setChildren(
      list,
      calls.map((call) => renderCallEntry(context, call, reviewState, updateSummary)),
    );
  };
  const open = calls.some((call) => reviewState.expandedIds.has(call.call_id));
  return h(
    "section.card.group",
    { tabindex: -1 },
    h(".size", h("strong", formatNumber(size)), " ", size === 1 ? "call" : "calls"),
    h(
      ".stack.tight",
      h("h2", quoteText(calls[0].transcript)),
      h("ul.samples", renderSamples(calls)),
      h("details", { ontoggle, open }, summary, list),
      showIfEditable(renderGroupActions(context, group, getCheckedCalls, onResolved)),
    ),
  );
}
