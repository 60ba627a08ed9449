// "Try a call": routes one test utterance. Only the Teach buttons train the router.

import { createButton, showToast } from "../../ui/buttons.js";
import { h, setChildren } from "../../ui/dom.js";
import { describeDecision, formatCount, formatPercent } from "../../ui/format.js";
import { createUtteranceInput } from "../../ui/speech.js";
import {
  renderCard,
  renderCollapsible,
  renderEmptyState,
  renderHeading,
  renderMeter,
  renderSuccess,
  renderTag,
  renderWarning,
} from "../../ui/widgets.js";
import { assignCall, describeAssignment } from "../calls/corrections.js";
import { renderFrozenWarning } from "../destinations/notices.js";
import { createAddCheckButton } from "../quality/checks.js";
import { renderRecognitionCard } from "./recognition.js";
import {
  advanceDialogue,
  describeFinalStep,
  renderNoDestinations,
  startDialogue,
} from "./steps.js";

/** Resolves to {step, call}: the dialogue's first response to `speech`, and its routing record. */
async function routeTestUtterance(api, speech) {
  const greeting = await startDialogue(api);
  const step = greeting.hears ? await advanceDialogue(api, greeting, { speech }) : greeting;
  // A closed router accepts no speech, and a sub-menu's call cannot be taught through `api`.
  const call =
    (step.router === greeting.router && step.call) ||
    (await api.postUtterance("/calls", speech, { test: true, explain: true }));
  return { step, call };
}

function renderOption(
  { destination, probability, target, because: topWords },
  previousCall,
  assignDestination,
) {
  const previousOption = previousCall?.options.find(
    (candidate) => candidate.destination === destination,
  );
  const change =
    previousCall &&
    h("small", previousOption ? `was ${formatPercent(previousOption.probability)}` : "new");
  const reasons =
    topWords?.length > 0 &&
    h(
      "p.row.because",
      h("span.hint", "Because of"),
      topWords.slice(0, 3).map((text) => renderTag("plain", text)),
    );
  return h(
    "li.option",
    h(
      ".row.between",
      h("strong", destination),
      h("span.probability", change, " ", formatPercent(probability)),
    ),
    renderMeter(probability),
    h(
      ".row.between",
      h(".grow", target && h("p.hint", target), reasons),
      createButton(
        ".small",
        "Teach this one",
        () => assignDestination(destination),
        `Teach this one: ${destination}`,
      ),
    ),
  );
}

/** Returns the routing result card; `onFeedback` receives the response to a feedback request. */
function renderOutcomeCard(context, { step, call }, previousCall, onFeedback) {
  const { api } = context;
  const path = `/calls/${call.call_id}`;
  const presentedOptions = step.step === "offer" ? step.options : [step];
  const isPresented = (option) =>
    presentedOptions.some(({ destination }) => destination === option.destination);
  const [presented, unpresented] = [true, false].map((expected) =>
    call.options.filter((option) => isPresented(option) === expected),
  );
  const assignDestination = async (destination) =>
    onFeedback(await api.put(`${path}/destination`, { destination }));
  const rejectOptions = async () =>
    onFeedback(await api.post(`${path}/choice`, { destination: null, asked: presented.length }));
  const assignOtherDestination = async () => onFeedback(await assignCall(api, call));
  const renderOptions = (options) =>
    h(
      "ol.options",
      options.map((option) => renderOption(option, previousCall, assignDestination)),
    );
  const { tone, label, meaning } = describeDecision(call);
  return renderCard(
    "What the caller gets",
    step.say && h("p.said.by-router", step.say),
    describeFinalStep(step) && h("p", describeFinalStep(step)),
    h("p.row", renderTag(tone, label), h("span.hint", meaning)),
    !call.recorded && renderWarning("The database is unavailable, so this call cannot teach anything."),
    presented.length > 0 && renderOptions(presented),
    unpresented.length > 0 &&
      renderCollapsible(
        `${formatCount(unpresented.length, "option")} not read out`,
        false,
        renderOptions(unpresented),
      ),
    call.recorded &&
      call.transcript &&
      h(
        ".row",
        step.step === "offer" &&
          presented.length > 0 &&
          createButton(".small", "Teach “none of these”", rejectOptions),
        createButton(".small", "Teach another destination…", assignOtherDestination),
        createAddCheckButton(context, call, ".small"),
      ),
  );
}

/** Resolves to the "Try a call" page content for `context`. */
export async function renderUtteranceTestPage(context) {
  const { router, api, refreshStatus } = context;
  const title = renderHeading(
    "Try a call",
    "See what a phone caller would get. Test calls teach nothing unless you ask.",
  );
  if (!router.destinations) return [title, renderNoDestinations(router)];
  const resultElement = h(".stack", { tabindex: -1, "aria-live": "polite" });
  let latestRequestId = 0;

  /** Routes `speech`. `feedback` is the {call, destination} just submitted for the same utterance. */
  async function runTestCall(speech, feedback) {
    const requestId = ++latestRequestId;
    const testResult = await routeTestUtterance(api, speech);
    if (requestId !== latestRequestId) return;
    const onFeedback = (response) =>
      response && runTestCall(speech, { call: testResult.call, destination: response.destination });
    const hadFocus = resultElement.contains(document.activeElement);
    setChildren(
      resultElement,
      feedback && renderFeedbackNotice(speech, feedback),
      h(
        ".columns",
        renderRecognitionCard(testResult.call, speech),
        renderOutcomeCard(context, testResult, feedback?.call, onFeedback),
      ),
    );
    if (hadFocus) resultElement.focus({ preventScroll: true });
    const { top } = resultElement.getBoundingClientRect();
    if (top < 0 || top > 0.6 * innerHeight) resultElement.scrollIntoView();
    refreshStatus();
  }

  function renderFeedbackNotice(speech, { call, destination }) {
    const undoButton = createButton(".small", "Undo", async () => {
      await api.delete(`/calls/${call.call_id}`);
      showToast("Taken back. A large router needs a moment to unlearn it.");
      await runTestCall(speech);
    });
    const rejectionText = router.frozen
      ? "Learning is frozen, so that answer taught nothing."
      : "Taught: none of those options fit.";
    const feedbackText = destination ? describeAssignment(router, destination) : rejectionText;
    return renderSuccess(
      h(
        ".row.between.grow",
        h("span", `${feedbackText} Here is the same call again.`),
        undoButton,
      ),
    );
  }

  const createSampleButton = (file) =>
    createButton(".chip", file.replace(".wav", "").replaceAll("-", " "), async () => {
      const response = await fetch(`console/${file}`);
      await runTestCall(new File([await response.blob()], file));
    });
  const samples = await (await fetch("console/samples.json")).json();
  const input = createUtteranceInput({
    label: "What the caller says",
    placeholder: "Type what a caller might say",
    submitLabel: "Try it",
    onUtterance: runTestCall,
  });
  const emptyState = renderEmptyState(
    "microphone",
    "Say something, as a caller would",
    "The words that were heard and the router's reply will appear here.",
  );
  setChildren(resultElement, renderCard(null, emptyState));
  const sampleButtons =
    router.language === "en" &&
    h(".row", h("span.hint", "Sample calls to a bank:"), samples.map(createSampleButton));
  return [
    title,
    renderFrozenWarning(router),
    renderCard(null, input, sampleButtons),
    resultElement,
  ];
}
