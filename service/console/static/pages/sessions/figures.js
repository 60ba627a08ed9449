// The Overview's figures on whole phone calls. Each links to the sessions that it counts.

import { renderBarChart } from "../../ui/charts.js";
import { h, renderWrappableName } from "../../ui/dom.js";
import { formatCount, formatDay, formatNumber, formatPercent } from "../../ui/format.js";
import { renderCard, renderMetric, renderPercentBar, renderTable } from "../../ui/widgets.js";
import { buildSessionsHash, formatSeconds, OUTCOMES } from "./format.js";

const ENDED_OUTCOMES = ["routed", "fallback", "abandoned"];
const SERIES = ENDED_OUTCOMES.map((field) => ({ field, ...OUTCOMES[field] }));

/** Returns the figures and charts for the overview's `sessions`, or false if none has ended. */
export function renderSessionFigures(sessions, router) {
  if (!sessions.total) return false;
  const getHref = (query) => buildSessionsHash(router, { since: sessions.since, ...query });
  const renderLinkedMetric = (query, ...metric) =>
    h("a.linked-figure", { href: getHref(query) }, renderMetric(...metric));
  const renderShare = (outcome) =>
    renderLinkedMetric(
      { outcome },
      OUTCOMES[outcome].label,
      formatPercent(sessions[`${outcome}_share`]),
      `${formatNumber(sessions[outcome])} of ${formatCount(sessions.total, "phone call")}`,
    );
  const renderDestinationRow = ({ destination, sessions: count }) => [
    h("a", { href: getHref({ outcome: "routed", destination }) }, renderWrappableName(destination)),
    formatNumber(count),
    renderPercentBar(count / sessions.routed),
  ];
  const medianSeconds = sessions.median_seconds_to_transfer;
  const destinationRows = sessions.destinations.map(renderDestinationRow);
  return [
    h(
      ".figures",
      ENDED_OUTCOMES.map(renderShare),
      medianSeconds !== null &&
        renderLinkedMetric(
          { transferred: true },
          "Time to a transfer",
          formatSeconds(medianSeconds),
          "median, from the greeting",
        ),
    ),
    h(
      ".columns.level",
      renderCard(
        "Phone calls each day",
        renderBarChart(sessions.days, SERIES, {
          column: "Day",
          label: formatDay,
          getHref: ({ date }) => getHref({ date }),
        }),
        h("p.hint.counted", sessions.counted_over),
      ),
      renderCard(
        "Phone calls by hour",
        renderBarChart(sessions.hours, SERIES, {
          column: "Hour",
          label: ({ hour }) => `${hour}:00`,
          getHref: ({ hour }) => getHref({ hour }),
        }),
        h("p.hint.counted", `Days and hours are in ${sessions.time_zone}.`),
      ),
    ),
    destinationRows.length > 0 &&
      renderCard(
        "Where callers were routed",
        renderTable(["Destination", "Phone calls", "Share"], destinationRows),
      ),
  ];
}
