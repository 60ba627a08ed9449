// Reusable page components.

import { createButton } from "./buttons.js";
import { createIcon, h, setChildren } from "./dom.js";
import { formatNumber, formatPercent } from "./format.js";

const PAGE_SIZE = 50;

/** Returns a page header with `title`, optional `description` and `actions`. */
export const renderHeading = (title, description, ...actions) =>
  h(
    "header.heading",
    h("div", h("h1", { tabindex: -1 }, title), description && h("p.lead", description)),
    h(".row", actions),
  );

/** Returns a card with optional `title` and `children`. */
export const renderCard = (title, ...children) =>
  h("section.card.stack", title && h("h2", title), children);

/** Returns an empty-state panel with `iconName`, `title`, `text` and `actions`. */
export const renderEmptyState = (iconName, title, text, ...actions) =>
  h(".empty", createIcon(iconName), h("h2", title), h("p", text), h(".row", actions));

/** Returns a warning banner containing `children`. */
export const renderWarning = (...children) =>
  h(".notice", createIcon("warning"), h("div", children));

/** Returns a success banner containing `children`. */
export const renderSuccess = (...children) => h(".notice.good", createIcon("check"), children);

/** Returns a details element with `title` and `children`, expanded if `open`. */
export const renderCollapsible = (title, open, ...children) =>
  h("details.fold", { open: Boolean(open) }, h("summary", title), h(".stack", children));

/** Returns a metric card with `label`, `value` and `caption`. */
export const renderMetric = (label, value, caption) =>
  h(".card.figure", h("h2", label), h("strong", value), h("p.hint", caption));

/** Returns a tag with `text`; `tone` is its CSS class. */
export const renderTag = (tone, text) => h(`span.tag.${tone}`, text);

/** Returns a bar filled to `fraction` (0 to 1). */
export const renderMeter = (fraction) =>
  h(".meter", h("span", { style: { width: `${fraction * 100}%` } }));

/** Returns a meter for `fraction` (0 to 1) with its percentage. */
export const renderPercentBar = (fraction) =>
  h(".share", renderMeter(fraction), h("span", formatPercent(fraction)));

/**
 * Returns a table of `rows` under the headers `columns`. `data-label` labels the cells on small
 * screens, where rows are stacked.
 */
export function renderTable(columns, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      columns.map((column) => h("th", { scope: "col" }, column)),
    ),
  );
  const renderCell = (content, index) => h("td", { "data-label": columns[index] }, content);
  return h(
    "table",
    head,
    h(
      "tbody",
      rows.map((cells) => h("tr", cells.map(renderCell))),
    ),
  );
}

/**
 * Resolves to a paginated list element with a `reload` method. `loadPage({offset, limit}, reload)`
 * resolves to {content, total}.
 */
export async function createPaginatedList(loadPage) {
  const element = h(".stack", { tabindex: -1 });
  let offset = 0;
  let latestRequestId = 0; // discards out-of-order responses
  const createPageButton = (label, offsetDelta) =>
    createButton(".small", label, async () => {
      await showPage(offset + offsetDelta);
      element.focus();
    });
  async function showPage(start = offset) {
    const requestId = ++latestRequestId;
    const { content, total } = await loadPage({ offset: start, limit: PAGE_SIZE }, () =>
      showPage(),
    );
    if (requestId !== latestRequestId) return;
    if (start && start >= total) return showPage(start - PAGE_SIZE);
    offset = start;
    const end = Math.min(total, offset + PAGE_SIZE);
    const pager = h(
      ".row.end",
      h("span.hint", `${formatNumber(offset + 1)}–${formatNumber(end)} of ${formatNumber(total)}`),
      offset > 0 && createPageButton("Newer", -PAGE_SIZE),
      end < total && createPageButton("Older", PAGE_SIZE),
    );
    const hadFocus = element.contains(document.activeElement);
    setChildren(element, content, total > PAGE_SIZE && pager);
    if (hadFocus) element.focus({ preventScroll: true });
  }
  await showPage();
  return Object.assign(element, { reload: () => showPage(0) });
}
