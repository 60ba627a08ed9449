// One session: both sides' turns, and its erasure.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { buildHash, formatDateTime } from "../../ui/format.js";
import { renderCard, renderHeading } from "../../ui/widgets.js";
import { describeEndReason, formatSeconds, OUTCOMES } from "./format.js";

const MASK = "#";
const INPUT_EVENTS = {
  no_input: "Silence.",
  transfer_failed: "Nobody answers.",
  error: "The service could not process this turn.",
};

const renderMessage = (className, speaker, text) =>
  h(`li.said.${className}`, h("small", speaker), text);

function renderInput({ type, text }) {
  if (type in INPUT_EVENTS) return h("li.event", INPUT_EVENTS[type]);
  const keys = text === MASK ? "Pressed keys that are not kept" : `Pressed ${text}`;
  const message = type === "dtmf" ? keys : (text ?? "(words no longer kept)");
  return renderMessage("by-caller", "Caller", message);
}

function renderTurn({ input, router, say, seconds, target }, entryRouter) {
  const speaker = router === entryRouter.name ? "Router" : `Router ${router}`;
  return [
    input && renderInput(input),
    say && renderMessage("by-router", `${speaker} · ${formatSeconds(seconds)}`, say),
    target && h("li.event", `Transfer to ${target}.`),
  ];
}

/** Resolves to the page of the session whose id is `itemName`. */
export async function renderSessionPage({ api, router, itemName, replaceRoute }) {
  const path = `/sessions/${encodeURIComponent(itemName)}`;
  const session = await api.get(path);
  const eraseSession = async () => {
    const isErased = await openDialog({
      title: "Erase this phone call?",
      body: h("p", "Its turns and what it taught are deleted. This cannot be undone."),
      confirm: "Erase",
      danger: true,
      submit: () => api.delete(path),
    });
    if (isErased) await replaceRoute(buildHash(router.name, "sessions"));
  };
  const facts = [
    formatDateTime(session.time),
    formatSeconds(session.duration_seconds),
    session.reference,
  ];
  const ending = [
    OUTCOMES[session.outcome].label,
    session.destination,
    describeEndReason(session.end_reason),
  ];
  return [
    renderHeading(
      "Phone call",
      facts.filter(Boolean).join(" · "),
      showIfEditable(createButton(".quiet", "Erase", eraseSession)),
    ),
    renderCard(
      null,
      h(
        "ol.transcript.whole",
        session.turns.map((turn) => renderTurn(turn, router)),
        h("li.event", h("strong", ending.filter(Boolean).join(" · "))),
      ),
    ),
  ];
}
