// "Call this line": a full test dialogue by microphone or keyboard, without training or dialling.

import { loadVoices } from "../../io/audio.js";
import { createButton, runExclusive, showErrorToast } from "../../ui/buttons.js";
import { createIcon, h, setChildren } from "../../ui/dom.js";
import { buildHash, quoteText } from "../../ui/format.js";
import { createForm } from "../../ui/forms.js";
import { renderCard, renderEmptyState, renderHeading, renderWarning } from "../../ui/widgets.js";
import { runVoiceTurn } from "./voice-turn.js";
import {
  advanceDialogue,
  describeFinalStep,
  isQuestion,
  renderNoDestinations,
  startDialogue,
} from "./steps.js";

const DTMF_DIGITS = [..."123456789*0#"];

const renderMessage = (className, speaker, ...content) =>
  h(`li.said.${className}`, h("small", speaker), content);
const renderEvent = (...content) => h("li.event", content);

function renderCallerTurn({ speech, digits }, previousStep, { heard: transcript }) {
  if (digits) return renderMessage("by-caller", "You", `Pressed ${digits}`);
  if (typeof speech === "string") return renderMessage("by-caller", "You", speech);
  if (speech) return renderMessage("by-caller", "You, as heard", transcript || "(no words)");
  return renderEvent(isQuestion(previousStep) ? "Silence." : "Nobody answers.");
}

function renderRouterTurn(step, router) {
  const { say: prompt, briefing: agentContext } = step;
  const details = [
    ...(agentContext?.concepts.map(({ label, text }) => [label, text]) ?? []),
    ...Object.entries(agentContext?.fields ?? {}),
  ].map(([label, text]) => ` · ${label}: ${text}`);
  const agentContextElement =
    (agentContext?.transcript || details.length > 0) &&
    h("p", `The agent sees ${quoteText(agentContext.transcript)}`, details);
  return [
    prompt &&
      renderMessage(
        "by-router",
        step.router === router.name ? "Router" : `Router ${step.router}`,
        prompt,
      ),
    describeFinalStep(step) &&
      renderEvent(h("strong", describeFinalStep(step)), agentContextElement),
  ];
}

/**
 * Returns {element, update} for a keypad that calls `onPress`. The step's valid digits are
 * highlighted, but all are enabled.
 */
function createKeypad(onPress) {
  const digitButtons = DTMF_DIGITS.map((key) =>
    h("button", { type: "button", onclick: () => onPress(key) }, key),
  );
  const update = (step) =>
    digitButtons.forEach((key) => {
      key.disabled = !step;
      key.classList.toggle("meant", Boolean(step?.keys.includes(key.textContent)));
    });
  return { element: h(".keypad", { role: "group", "aria-label": "Keypad" }, digitButtons), update };
}

/**
 * Returns the "Call this line" page content for `router`, using `api`. `pageSignal` aborts on
 * navigation.
 */
export function renderDialogueTestPage({ api, router, pageSignal }) {
  const title = renderHeading(
    "Call this line",
    "Hear the whole call as a caller would. Nothing is learned, and nobody's phone rings.",
  );
  if (!router.destinations) return [title, renderNoDestinations(router)];
  const log = h("ol.transcript", { role: "log", "aria-label": "Transcript", tabindex: 0 });
  const textInput = h("input", {
    "aria-label": "What you say",
    placeholder: "Type what you say",
    required: true,
    maxlength: 2000,
  });
  const keypad = createKeypad(pressKey);
  const keyedDisplay = h("p.hint", { role: "status" });
  const microphoneStatus = h("p.row.hint.listening", { role: "status" });
  const controls = h(".stack");
  let step = null;
  let keyedDigits = "";
  let isVoiceCall = false;
  let voiceController = new AbortController();

  const cancelVoiceTurn = () => {
    voiceController.abort();
    setChildren(microphoneStatus);
  };
  pageSignal.addEventListener("abort", cancelVoiceTurn);
  textInput.oninput = cancelVoiceTurn;

  /** Sends `key`, or holds it until "#" if the step takes a number. */
  function pressKey(key) {
    keyedDigits += key;
    if (key === "#" || !step.keys.includes("#")) return submitTurn({ digits: keyedDigits });
    cancelVoiceTurn();
    setChildren(keyedDisplay, `${keyedDigits} (end with #)`);
  }

  /** Treats a digit typed outside the text field as a key press. */
  function handleKeyDown({ key, target, repeat }) {
    const expectsInput = step !== null && isQuestion(step);
    if (expectsInput && target !== textInput && !repeat && DTMF_DIGITS.includes(key)) pressKey(key);
  }

  function appendToLog(...entries) {
    log.querySelector(".empty")?.remove();
    setChildren(log, [...log.children], entries);
    log.scrollTop = log.scrollHeight;
  }

  async function startVoiceTurn() {
    voiceController = new AbortController();
    const onLevel = (level) => {
      if (!microphoneStatus.firstChild)
        setChildren(microphoneStatus, createIcon("microphone"), "Listening. Speak now.");
      microphoneStatus.style.setProperty("--level", level);
    };
    const turn = await runVoiceTurn(step, voiceController.signal, onLevel).catch((error) => {
      isVoiceCall = false;
      showErrorToast(error);
    });
    if (turn) await submitTurn(turn);
  }

  function enterStep(nextStep, ...entries) {
    step = nextStep;
    keyedDigits = ""; // a key pressed during the request must not prefix the next answer
    setChildren(keyedDisplay);
    appendToLog(entries, step && renderRouterTurn(step, router));
    const expectsInput = step !== null && isQuestion(step);
    const hadFocus = [controls, log].some((part) => part.contains(document.activeElement));
    keypad.update(expectsInput ? step : null);
    if (!expectsInput || !controls.contains(answerForm))
      setChildren(controls, expectsInput ? answerForm : renderStartButtons());
    textInput.disabled = !step?.hears;
    textInput.placeholder = textInput.disabled ? "Only keys work here" : "Type what you say";
    // After a call, Enter must not start another, which would clear the transcript.
    if (hadFocus) (expectsInput && !isVoiceCall && step.hears ? textInput : log).focus();
    if (step && isVoiceCall && !pageSignal.aborted) startVoiceTurn();
  }

  const submitTurn = (turn) =>
    runExclusive(log, async () => {
      cancelVoiceTurn();
      keyedDigits = "";
      const previousStep = step;
      const nextStep = await advanceDialogue(api, previousStep, turn);
      if (step !== previousStep) return; // the operator hung up during the request
      if (turn.speech === textInput.value) textInput.value = "";
      enterStep(nextStep, renderCallerTurn(turn, previousStep, nextStep));
    });

  const createDialHandler = (useVoice) => async () => {
    cancelVoiceTurn();
    const greeting = await startDialogue(api);
    isVoiceCall = useVoice;
    setChildren(log);
    enterStep(greeting);
  };
  const hangUp = () => {
    cancelVoiceTurn();
    enterStep(null, renderEvent("You hung up."));
  };
  const renderStartButtons = () =>
    h(
      ".row",
      createButton(
        ".primary",
        [createIcon("microphone"), "Call by microphone"],
        createDialHandler(true),
      ),
      createButton("", "Call by keyboard", createDialHandler(false)),
      step?.step === "transfer" &&
        createButton(".quiet", "What if nobody answers?", () => submitTurn({})),
    );
  const answerForm = createForm(
    ".stack",
    () => submitTurn({ speech: textInput.value }),
    h(".row.entry", textInput, h("button.primary", "Say")),
    h(
      ".row",
      createButton("", "Stay silent", () => submitTurn({})),
      createButton(".risky", "Hang up", hangUp),
      microphoneStatus,
    ),
  );

  loadVoices();
  enterStep(null);
  log.append(renderEmptyState("call", "No call yet", "Both sides of the call will appear here."));
  const settingsLink = h("a", { href: buildHash(router.name, "settings") }, "Settings");
  return [
    title,
    !router.fallback &&
      renderWarning(
        h("p", "A real phone line also needs a fallback. Set one in ", settingsLink, "."),
      ),
    h(
      ".phone",
      { onkeydown: handleKeyDown },
      renderCard(null, log, controls),
      renderCard("Keypad", keypad.element, keyedDisplay),
    ),
  ];
}
