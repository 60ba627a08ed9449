// Custom pronunciations for the recognizer's lexicon.

import { showIfEditable } from "../../io/api.js";
import { ensureSupportedAudio, playAudio } from "../../io/audio.js";
import { createButton } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { createIcon, h, setChildren } from "../../ui/dom.js";
import { buildHash, quoteText } from "../../ui/format.js";
import {
  clearFormErrors,
  createFieldError,
  renderField,
  rethrowAsFieldError,
  showFormError,
} from "../../ui/forms.js";
import { createRecordingButtons } from "../../ui/speech.js";
import { renderCard, renderEmptyState, renderHeading, renderTable } from "../../ui/widgets.js";
import { renderUnpronounceableWarning } from "../destinations/notices.js";

/**
 * Applies `transform` to the current stored pronunciations of `word`, preserving concurrent
 * additions.
 */
async function updatePronunciations(api, word, transform) {
  const stored = new Map(Object.entries((await api.get("")).pronunciations));
  const pronunciations = transform(stored.get(word) ?? []);
  return api.patch("", {
    pronunciations: { [word]: pronunciations.length ? pronunciations : null },
  });
}

function openPronunciationDialog(api) {
  const wordInput = h("input", { name: "word", required: true, maxlength: 200 });
  wordInput.getErrorPath = () => `pronunciations.${wordInput.value.trim()}.[key]`;
  const respellingInput = h("input", { name: "pronunciations", maxlength: 200 });
  const statusElement = h(".row.hint", { role: "status" });
  const buttons = h(".row");
  let recording = null;
  const setRecording = async (file) => {
    clearFormErrors(respellingInput.form);
    recording = await ensureSupportedAudio(file);
    respellingInput.value = "";
    setChildren(
      statusElement,
      "The recording will be used.",
      createButton(".small", [createIcon("play"), "Listen"], () => playAudio(recording)),
    );
  };
  respellingInput.oninput = () => {
    recording = null;
    setChildren(statusElement);
  };
  const handleSubmit = () => {
    const [word, respelling] = [wordInput.value.trim(), respellingInput.value.trim()];
    if (recording) {
      const request = api.postUtterance("/pronunciations", recording, { word });
      return request.catch((error) => {
        if (error.message.startsWith("query.word")) throw error;
        rethrowAsFieldError("pronunciations", 413, 415, 422)(error);
      });
    }
    if (!respelling)
      throw createFieldError("pronunciations", "must be filled in, unless you say the word");
    return updatePronunciations(api, word, (pronunciations) => [
      ...new Set([...pronunciations, respelling]),
    ]);
  };
  return openDialog({
    title: "New pronunciation",
    body: [
      renderField("Word or name", wordInput, "As it is written, such as Ozempic."),
      renderField(
        "Sounds like",
        respellingInput,
        "Spell it as it sounds, such as oh-zem-pick. Or say the word alone.",
      ),
      statusElement,
      buttons,
    ],
    confirm: "Add pronunciation",
    submit: handleSubmit,
    onOpen: (dropZone) =>
      setChildren(
        buttons,
        createRecordingButtons(setRecording, dropZone, (error) =>
          showFormError(respellingInput.form, error),
        ),
      ),
  });
}

/** Returns the Pronunciations page content for `router`, edited through `api`. */
export function renderPronunciationsPage({ api, router, reload, announceChange }) {
  const showChange = async (response, message) => {
    if (!response) return;
    await reload();
    announceChange(response, message);
  };
  const handleAdd = async () =>
    showChange(await openPronunciationDialog(api), "The pronunciation is added.");
  const rows = Object.entries(router.pronunciations).flatMap(([word, pronunciations]) =>
    pronunciations.map((pronunciation) => {
      const excludePronunciation = (candidates) =>
        candidates.filter((other) => other !== pronunciation);
      const handleRemove = async () =>
        showChange(
          await updatePronunciations(api, word, excludePronunciation),
          `Removed ${quoteText(pronunciation)}.`,
        );
      return [
        word,
        pronunciation,
        showIfEditable(
          createButton(
            ".small.quiet",
            "Remove",
            handleRemove,
            `Remove ${quoteText(pronunciation)}`,
          ),
        ),
      ];
    }),
  );
  const emptyMessage =
    "The router guesses how a new word sounds. Tell it where it mishears a brand or a surname.";
  return [
    h("a.back", { href: buildHash(router.name, "settings") }, "← Settings"),
    renderHeading(
      "Pronunciations",
      "How callers say words whose spelling misleads.",
      showIfEditable(
        createButton(".primary", [createIcon("plus"), "New pronunciation"], handleAdd),
      ),
    ),
    renderUnpronounceableWarning(router),
    renderCard(
      null,
      rows.length
        ? renderTable(["Word", "Sounds like", ""], rows)
        : renderEmptyState("microphone", "None yet", emptyMessage),
    ),
  ];
}
