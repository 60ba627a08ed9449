// Recognition result of a test call, with word confidences.

import { playAudio } from "../../io/audio.js";
import { createButton } from "../../ui/buttons.js";
import { createIcon, h } from "../../ui/dom.js";
import { formatPercent } from "../../ui/format.js";
import { renderCard, renderCollapsible, renderTag } from "../../ui/widgets.js";

const SECOND_PASS_MESSAGES = {
  used: "It was in doubt, so a second recognizer heard it too.",
  busy: "It was in doubt, but the service was too busy to hear it a second time.",
  unavailable: "It was in doubt, and this service has no second recognizer ready.",
};
const CONFIDENCE_LEVELS = [
  { minConfidence: 0.85, style: "sure", label: "Sure" },
  { minConfidence: 0.5, style: "unsure", label: "Unsure" },
  { minConfidence: 0, style: "doubtful", label: "Probably misheard" },
];

function renderWord({ word, confidence }) {
  const { style } = CONFIDENCE_LEVELS.find(({ minConfidence }) => confidence >= minConfidence);
  return h(`span.word.${style}`, h("span", word), " ", h("small", formatPercent(confidence)));
}

const renderSection = (title, ...content) => h(".part", h("h3", title), content);

/**
 * Returns the card with the words, concepts and phones of `call`. `utterance` is its text or audio
 * File.
 */
export function renderRecognitionCard(call, utterance) {
  const isAudio = utterance instanceof File;
  const renderConcept = ({ label, text }) => renderTag("plain", `${label}: ${text}`);
  const legend = CONFIDENCE_LEVELS.map(({ style, label }) => h(`span.word.${style}`, label));
  return renderCard(
    isAudio ? "What was heard" : "What was read",
    !call.words.length && h("p.hint", "No words. Try again, closer to the microphone."),
    isAudio ? h("p.words", call.words.map(renderWord)) : h("p.words", call.transcript),
    isAudio &&
      h(
        ".row.between",
        h(".row.legend", legend),
        createButton(".small", [createIcon("play"), "Listen"], () => playAudio(utterance)),
      ),
    call.second_hearing && h("p.hint", SECOND_PASS_MESSAGES[call.second_hearing]),
    call.concepts.length > 0 &&
      renderSection("Details picked out", h(".row", call.concepts.map(renderConcept))),
    call.phones.length > 0 &&
      renderCollapsible("Speech sounds (phones)", false, h("p.phones", call.phones.join(" "))),
  );
}
