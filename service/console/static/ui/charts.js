// Line and bar charts. Only the marks scale; labels are HTML text, legible on small screens.

import { createSvgElement, h } from "./dom.js";
import { formatNumber, formatPercent } from "./format.js";
import { renderTable } from "./widgets.js";

/** Returns a chart with its data table, for keyboard and screen reader users. */
const renderChart = ({ series, ticks, marks, axisLabels, columns, rows }) =>
  h(
    ".stack.tight",
    h(
      ".row.legend",
      series.map(({ label, style }) => h(`span.key.${style}`, label)),
    ),
    h(
      ".chart",
      { "aria-hidden": "true" },
      h(
        ".ticks",
        ticks.map((tick) => h("span", tick)),
      ),
      h(".plot", marks),
      h(
        ".ends",
        axisLabels.map((axisLabel) => h("span", axisLabel)),
      ),
    ),
    h(
      "details.numbers",
      h("summary", "Show the numbers"),
      renderTable([...columns, ...series.map(({ label }) => label)], rows),
    ),
  );

const computeTicks = (axisMin, axisMax) =>
  [4, 3, 2, 1, 0].map((step) => axisMin + ((axisMax - axisMin) * step) / 4);

/**
 * Returns a line chart of the fractions in `points`. Each of `series` has a `label`, a `style` and
 * the `field` to plot.
 */
export function renderLineChart(points, series, { column, label: formatLabel, axisLabels }) {
  const minValue = Math.min(...points.flatMap((point) => series.map(({ field }) => point[field])));
  const axisMin = [0.8, 0.6, 0.4, 0.2, 0].find((floor) => floor <= minValue);
  const renderLine = ({ field, style }) => {
    const getCoordinates = (point, index) => [
      index / (points.length - 1),
      (1 - point[field]) / (1 - axisMin),
    ];
    return createSvgElement(`polyline.${style}`, { points: points.map(getCoordinates).join(" ") });
  };
  return renderChart({
    series,
    ticks: computeTicks(axisMin, 1).map(formatPercent),
    marks: createSvgElement(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      series.map(renderLine),
    ),
    axisLabels,
    columns: [column],
    rows: points.map((point, index) => [
      formatLabel(point, index),
      ...series.map(({ field }) => formatPercent(point[field])),
    ]),
  });
}

/**
 * Returns a bar chart of the counts in `points`, stacked from the first of `series` upward. With
 * `getHref`, each point's bar and table row is a link.
 */
export function renderBarChart(points, series, { column, label: formatLabel, getHref }) {
  const getTotal = (point) => series.reduce((sum, { field }) => sum + point[field], 0);
  const minTickStep = Math.max(4, ...points.map(getTotal)) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(minTickStep));
  const axisMax = 4 * magnitude * Math.ceil(minTickStep / magnitude);
  const renderBar = (point) =>
    h(
      getHref ? "a.bar" : ".bar",
      {
        title: `${formatLabel(point)}: ${formatNumber(getTotal(point))}`,
        ...(getHref && { href: getHref(point), tabindex: -1 }),
      },
      series.map(({ field, style }) =>
        h(`span.${style}`, { style: { height: `${(100 * point[field]) / axisMax}%` } }),
      ),
    );
  return renderChart({
    series,
    ticks: computeTicks(0, axisMax).map(formatNumber),
    marks: h(".bars", points.map(renderBar)),
    axisLabels: [...new Set([points[0], points.at(-1)])].map(formatLabel),
    columns: [column],
    rows: points
      .filter(getTotal)
      .map((point) => [
        getHref ? h("a", { href: getHref(point) }, formatLabel(point)) : formatLabel(point),
        ...series.map(({ field }) => formatNumber(point[field])),
      ]),
  });
}
