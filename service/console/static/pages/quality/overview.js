// Router metrics. Each is displayed with the population that it is computed over.

import { runExclusive } from "../../ui/buttons.js";
import { renderBarChart, renderLineChart } from "../../ui/charts.js";
import { h, setChildren } from "../../ui/dom.js";
import {
  ACTIONS,
  buildHash,
  formatCount,
  formatDateTime,
  formatDay,
  formatNumber,
  formatPercent,
} from "../../ui/format.js";
import { createSelect } from "../../ui/inputs.js";
import {
  renderCard,
  renderEmptyState,
  renderHeading,
  renderMetric,
  renderPercentBar,
  renderTable,
} from "../../ui/widgets.js";
import { renderDeclineAlerts, renderDestinationLink } from "../destinations/notices.js";
import { renderSessionFigures } from "../sessions/figures.js";
import { renderShadowReport } from "./shadow.js";

const PERIODS = [
  [1, "Today"],
  [7, "Last 7 days"],
  [30, "Last 30 days"],
  [90, "Last 90 days"],
];
const MISSING_VALUE = "–";

const formatDuration = (seconds) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds} s`;

const renderPopulationNote = ({ counted_over }) => h("p.hint.counted", counted_over);

function renderMetrics({ volume, latency, accuracy: { overall } }) {
  const answeredCaption = overall
    ? `of ${formatCount(overall.calls, "answered call")}`
    : "No answered calls yet";
  const { median_seconds: medianSeconds, p95_seconds: p95Seconds } = latency;
  return h(
    ".figures",
    renderMetric(
      "Calls",
      formatNumber(volume.calls),
      `${formatNumber(volume.routed)} sent straight on`,
    ),
    renderMetric(
      "First option right",
      overall ? formatPercent(overall.first_option) : MISSING_VALUE,
      answeredCaption,
    ),
    renderMetric(
      "Right one offered",
      overall ? formatPercent(overall.any_option) : MISSING_VALUE,
      answeredCaption,
    ),
    renderMetric(
      "Rejected",
      volume.calls ? formatPercent(volume.rejected / volume.calls) : MISSING_VALUE,
      `${formatNumber(volume.rejected)} of ${formatCount(volume.calls, "call")}`,
    ),
    renderMetric(
      "Time to decide",
      medianSeconds ? `≤ ${formatDuration(medianSeconds)}` : MISSING_VALUE,
      ["for half of all calls", p95Seconds && `; 95% within ${formatDuration(p95Seconds)}`],
    ),
  );
}

function renderLearningCurve(accuracy) {
  const { curve, overall } = accuracy;
  const series = [
    { label: "First option right", field: "first_option", style: "first" },
    { label: "Right one offered", field: "any_option", style: "second" },
  ];
  if (curve.length < 2)
    return renderCard(
      "Learning curve",
      h("p.hint", "The curve appears after 40 answered calls."),
      renderPopulationNote(accuracy),
    );
  const axisLabels = [
    "First call",
    `Each point is about ${curve[0].calls} calls`,
    `Call ${formatNumber(overall.calls)}`,
  ];
  return renderCard(
    "Learning curve",
    renderLineChart(curve, series, {
      column: "Up to",
      label: ({ until }) => formatDateTime(until),
      axisLabels,
    }),
    renderPopulationNote(accuracy),
  );
}

function renderVolumeCard(volume) {
  const styles = { offer: "first", route: "second", reject: "third", no_speech: "fourth" };
  const series = Object.entries(styles).map(([field, style]) => ({
    field,
    style,
    label: ACTIONS[field].label,
  }));
  return renderCard(
    "Calls each day",
    renderBarChart(volume.days, series, { column: "Day", label: formatDay }),
    renderPopulationNote(volume),
  );
}

function renderConfusionsCard(confusions, router) {
  const rows = confusions.pairs.map((pair) => [
    renderDestinationLink(router, pair.wanted),
    renderDestinationLink(router, pair.offered_first),
    formatNumber(pair.calls),
  ]);
  return renderCard(
    "Most often confused",
    rows.length
      ? [
          h("p", "Add examples that tell these apart, or merge two that mean the same."),
          h(".confusions", renderTable(["Caller wanted", "Offered first", "Calls"], rows)),
        ]
      : h("p", "No mix-ups so far."),
    renderPopulationNote(confusions),
  );
}

function renderAutomationCard(automation, router) {
  const renderLevel = ({ precision, share: fraction }) => [
    h("dt", `Right ${formatPercent(precision)} of the time`),
    h("dd", renderPercentBar(fraction)),
  ];
  const settingsLink = h("a", { href: buildHash(router.name, "settings") }, "Automatic routing");
  return renderCard(
    "Calls that could skip the question",
    h(
      "p",
      "The surer you want to be, the fewer calls can go straight on. ",
      settingsLink,
      router.precision ? ` is set to ${formatNumber(router.precision * 100)}%.` : " is off.",
    ),
    h("dl.levels", automation.levels.map(renderLevel)),
    automation.levels.every(({ share: fraction }) => !fraction) &&
      h("p.hint", "The router needs more answered calls before it can promise any of these."),
    renderPopulationNote(automation),
  );
}

/** Resolves to the Overview page content for `router`, loaded through `api`. */
export async function renderOverviewPage({ api, router }) {
  const content = h(".stack");
  const periodSelect = createSelect(PERIODS, 30, { "aria-label": "Period" });
  async function loadContent() {
    const days = periodSelect.value;
    const [overview, shadow] = await Promise.all([
      api.get("/overview", { days }),
      api.get("/shadow", { days }),
    ]);
    if (days !== periodSelect.value) return loadContent();
    if (!overview.volume.calls && !overview.accuracy.overall && !overview.sessions.total) {
      const text =
        "Accuracy, volume and the learning curve appear once real calls come in. Test calls do not count.";
      const phoneLinesLink = h(
        "a.button",
        { href: buildHash(router.name, "lines") },
        "Connect a phone line",
      );
      return setChildren(
        content,
        renderShadowReport(shadow, router),
        renderCard(
          null,
          renderEmptyState("chart", "No calls in this period", text, phoneLinesLink),
        ),
      );
    }
    setChildren(
      content,
      renderShadowReport(shadow, router),
      renderSessionFigures(overview.sessions, router),
      overview.sessions.total > 0 && h("h2", "Each request"),
      renderMetrics(overview),
      h(
        ".columns.level",
        renderLearningCurve(overview.accuracy),
        renderVolumeCard(overview.volume),
      ),
      h(
        ".columns",
        renderConfusionsCard(overview.confusions, router),
        renderAutomationCard(overview.automation, router),
      ),
    );
  }
  periodSelect.onchange = () => runExclusive(periodSelect, loadContent);
  await loadContent();
  return [
    renderHeading("Overview", "How real calls have gone. Test calls are left out.", periodSelect),
    renderDeclineAlerts(router),
    content,
  ];
}
