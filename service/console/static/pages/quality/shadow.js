// Shadow mode report: accuracy on calls that another IVR routed.

import { h } from "../../ui/dom.js";
import { formatCount, formatNumber, formatPercent } from "../../ui/format.js";
import { renderCard, renderMetric, renderTable } from "../../ui/widgets.js";
import { renderDestinationLink } from "../destinations/notices.js";

const METRIC_LABELS = {
  first_option: "Right at once",
  asked: "Right one read out",
  misrouted: "Sent to a wrong desk",
  rejected: "Not understood",
};

/**
 * Returns the card for a /shadow response, or null if it has no `calls` and `router` is not in
 * shadow mode.
 */
export function renderShadowReport(
  { calls, untold: unlabeledCount, overall, latest: recent, destinations },
  router,
) {
  if (!calls && !router.shadow) return null;
  const title = "Shadow report";
  const unlabeledNote =
    unlabeledCount > 0 &&
    ` Nobody has said where ${formatCount(unlabeledCount, "call")} really went.`;
  if (!overall) {
    const text = "It appears once your phone menu sends calls, and says where each really went.";
    return renderCard(title, h("p", text, unlabeledNote));
  }
  const renderScore = ([name, label]) =>
    renderMetric(
      label,
      formatPercent(overall[name]),
      recent.calls < overall.calls && `${formatPercent(recent[name])} of the last ${recent.calls}`,
    );
  const renderRow = (score) => [
    renderDestinationLink(router, score.destination),
    formatPercent(score.first_option),
    formatPercent(score.asked),
    score.mistaken_for && renderDestinationLink(router, score.mistaken_for),
    formatNumber(score.calls),
  ];
  const columns = [
    "Really went to",
    METRIC_LABELS.first_option,
    METRIC_LABELS.asked,
    "Mistaken for",
    "Calls",
  ];
  return renderCard(
    title,
    h(
      "p",
      `How the router would have done on ${formatCount(overall.calls, "call")} that it only watched.`,
      unlabeledNote,
    ),
    h(".figures", Object.entries(METRIC_LABELS).map(renderScore)),
    h(".scroll", { tabindex: 0 }, renderTable(columns, destinations.map(renderRow))),
  );
}
