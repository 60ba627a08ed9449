// A run of answers that contradict a destination's examples, and the actions that resolve it.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { formatDateTime, formatNumber } from "../../ui/format.js";

const MAX_SAMPLES = 3;

const describeAnswer = (call) =>
  call.destination ? `took ${call.destination}` : "turned down every option";

const renderCallEntry = (call) =>
  h(
    "li",
    h(
      "div",
      h("span", call.transcript),
      h("p.hint", `${formatDateTime(call.time)} · The caller ${describeAnswer(call)}`),
    ),
  );

/** Returns the card for the held `group`. `onResolved` receives each action's result. */
export function renderHeldCard({ api }, { destination, size, calls }, onResolved) {
  const createVerdictButton = (label, path, outcome) =>
    createButton("", label, async () => {
      const call_ids = calls.map((call) => call.call_id);
      return onResolved({ ...(await api.post(`/review/held/${path}`, { call_ids })), outcome });
    });
  return h(
    "section.card.group",
    { tabindex: -1 },
    h(".size", h("strong", formatNumber(size)), " ", size === 1 ? "call" : "calls"),
    h(
      ".stack.tight",
      h("h2", `Held answers that go against ${destination}`),
      h(
        "p.hint",
        `These requests resemble the examples of ${destination}, but the callers did not take it. Accept the answers if the callers are right.`,
      ),
      h(
        "ul.samples",
        calls
          .slice(0, MAX_SAMPLES)
          .map((call) => h("li", `${call.transcript} (${describeAnswer(call)})`)),
      ),
      h("details", h("summary", "See the calls"), h("ul.entries", calls.map(renderCallEntry))),
      showIfEditable(
        h(
          ".row",
          createVerdictButton("Accept answers", "accept", "accepted"),
          createVerdictButton("Discard answers", "discard", "discarded"),
        ),
      ),
    ),
  );
}
