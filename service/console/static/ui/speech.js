// Utterance input: microphone, audio file or text.

import { ensureSupportedAudio, playAudio, recordAudio } from "../io/audio.js";
import { createButton, runExclusive, showErrorToast } from "./buttons.js";
import { createIcon, h, setChildren } from "./dom.js";
import { createFileButton } from "./files.js";
import { formatCount } from "./format.js";
import {
  clearFormErrors,
  createFieldError,
  createForm,
  rethrowAsFieldError,
  showFormError,
} from "./forms.js";

/**
 * Returns a record button that passes a File to `onAudio` and errors to `onFailure`. Detaching the
 * button releases the microphone.
 */
export function createMicrophoneButton(onAudio, onFailure = showErrorToast) {
  let abortController = null;
  const resetButton = () => {
    abortController = null;
    element.classList.remove("recording");
    setChildren(element, createIcon("microphone"), "Speak");
  };
  const onLevel = (level) => {
    if (!element.isConnected) abortController.abort();
    if (element.classList.contains("recording")) return element.style.setProperty("--level", level);
    element.classList.add("recording");
    setChildren(element, createIcon("stop"), "Stop");
  };
  const onclick = async () => {
    if (abortController) return abortController.abort();
    if (element.ariaBusy === "true") return;
    abortController = new AbortController();
    const file = await recordAudio(abortController.signal, onLevel).catch(onFailure);
    resetButton();
    if (file && element.isConnected) await runExclusive(element, () => onAudio(file), onFailure);
  };
  const element = h("button", { type: "button", onclick });
  resetButton();
  return element;
}

/**
 * Returns microphone and file controls that pass a File to `onAudio` and errors to `onFailure`.
 * `dropZone` accepts dropped files, and `onMoreFiles` receives those after the first.
 */
export const createRecordingButtons = (onAudio, dropZone, onFailure, onMoreFiles) => [
  createMicrophoneButton(onAudio, onFailure),
  createFileButton("Choose a recording", onAudio, { dropZone, onFailure, onMoreFiles }),
  h("span.hint.wide-only", "or drop one here"),
];

/**
 * Returns an input with `label`, `placeholder` and `submitLabel`, which passes a string or File to
 * `onUtterance`.
 */
export function createUtteranceInput({ label, placeholder, submitLabel, onUtterance }) {
  const textInput = h("input", {
    "aria-label": label,
    placeholder,
    required: true,
    maxlength: 2000,
  });
  const handleAudio = async (file) => {
    const previousText = textInput.value;
    await onUtterance(await ensureSupportedAudio(file));
    if (textInput.value === previousText) textInput.value = "";
  };
  const dropZone = h(".stack.drop");
  dropZone.append(
    createForm(
      ".stack",
      () => onUtterance(textInput.value),
      h(".row.entry", textInput, h("button.primary", submitLabel)),
    ),
    h(".row", createRecordingButtons(handleAudio, dropZone)),
  );
  return dropZone;
}

/**
 * Returns {textInput, advance, createButtons, post} for a new training example. Audio is
 * transcribed through `api` into `textInput`, which has `properties`, for correction. With
 * `takesSeveral`, further recordings wait in a queue until `advance` is called.
 */
export function createExampleInput(api, properties, takesSeveral = false) {
  const textInput = h("input", { name: "text", required: true, maxlength: 2000, ...properties });
  const statusElement = h(".row.hint", { role: "status" });
  const queuedFiles = [];
  let recognition = null;
  let postedText = null;
  const renderStatus = () =>
    setChildren(
      statusElement,
      recognition && [
        "This is what was heard. Correct any wrong words.",
        createButton(".small", [createIcon("play"), "Listen"], () => playAudio(recognition.file)),
        createButton(".small.quiet", "Discard the recording", () => advance(textInput.value)),
      ],
      queuedFiles.length > 0 && h("span", `${formatCount(queuedFiles.length, "recording")} to go.`),
      !recognition && queuedFiles.length > 0 && createButton(".small", "Next", transcribeNext),
    );
  const onFailure = (error) => {
    renderStatus();
    showFormError(textInput.form, error);
  };
  async function transcribeAudio(sourceFile) {
    clearFormErrors(textInput.form);
    setChildren(statusElement, "Listening…");
    const file = await ensureSupportedAudio(sourceFile);
    const { transcript } = await api
      .postUtterance("/transcripts", file)
      .catch(rethrowAsFieldError("text", 413, 415, 422));
    if (!transcript) throw createFieldError("text", `No words were heard in ${sourceFile.name}.`);
    recognition = { file, transcript };
    textInput.value = transcript;
    textInput.focus();
    renderStatus();
  }
  const transcribeNext = () => transcribeAudio(queuedFiles.shift()).catch(onFailure);
  /** Clears `finishedText` and its recording, but keeps text that has been typed since. */
  async function advance(finishedText = postedText) {
    recognition = null;
    if (textInput.value === finishedText) textInput.value = "";
    renderStatus();
    if (queuedFiles.length && !textInput.value) await transcribeNext();
  }
  const onMoreFiles = takesSeveral ? (files) => queuedFiles.push(...files) : undefined;
  return {
    textInput,
    advance,
    createButtons: (dropZone) => [
      statusElement,
      h(".row", createRecordingButtons(transcribeAudio, dropZone, onFailure, onMoreFiles)),
    ],
    post(path, query) {
      postedText = textInput.value;
      const transcript =
        recognition && textInput.value !== recognition.transcript ? textInput.value : null;
      return api.postUtterance(path, recognition?.file ?? textInput.value, {
        ...query,
        transcript,
      });
    },
  };
}
