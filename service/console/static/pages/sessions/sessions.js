// Session log: whole phone calls, with filters and export.

import { showErrorToast } from "../../ui/buttons.js";
import { h, renderWrappableName } from "../../ui/dom.js";
import { createDownloadButton } from "../../ui/files.js";
import { buildHash, formatCount, formatDateTime, formatDay } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { createSelect } from "../../ui/inputs.js";
import {
  createPaginatedList,
  renderCard,
  renderEmptyState,
  renderHeading,
  renderTable,
  renderTag,
} from "../../ui/widgets.js";
import { describeEndReason, formatSeconds, OUTCOMES } from "./format.js";
import { renderSessionPage } from "./session.js";

/** Descriptions of the filters that only the Overview's links set. */
const LINK_FILTERS = {
  since: (time) => `since ${formatDateTime(time)}`,
  date: (date) => `on ${formatDay({ date })}`,
  hour: (hour) => `from ${hour}:00 to ${hour}:59`,
  transferred: () => "with a transfer",
};

function renderRow(session, router) {
  const { tone, label } = OUTCOMES[session.outcome];
  const href = buildHash(router.name, "sessions", session.session_id);
  return [
    h("div", h("a", { href }, formatDateTime(session.time)), h("p.hint", session.reference)),
    h("div", renderTag(tone, label), h("p.hint", describeEndReason(session.end_reason))),
    h("div", renderWrappableName(session.destination ?? ""), h("p.hint", session.target)),
    session.turn_count,
    formatSeconds(session.duration_seconds),
  ];
}

function createControls(destinations, { outcome = "", destination = "" }) {
  // A link may name a sub-menu's destination, or a deleted one.
  const names = new Set(["", ...destinations.map(({ name }) => name), destination]);
  const outcomes = Object.entries(OUTCOMES).map(([value, { label }]) => [value, label]);
  return {
    outcome: createSelect([["", "Any"], ...outcomes], outcome),
    destination: createSelect(
      [...names].map((name) => [name, name || "Any"]),
      destination,
    ),
    reference: h("input", { type: "search", maxlength: 200 }),
  };
}

/** Resolves to the Sessions page. `itemName` is absent, a query string or a session id. */
export async function renderSessionsPage(context) {
  const { api, router, itemName = "" } = context;
  if (itemName && !itemName.includes("=")) return renderSessionPage(context);
  const linkQuery = Object.fromEntries(new URLSearchParams(itemName));
  const controls = createControls((await api.get("/destinations")).destinations, linkQuery);
  const getQuery = () => {
    const values = Object.entries(controls).map(([name, { value }]) => [name, value.trim()]);
    const query = { ...linkQuery, ...Object.fromEntries(values) };
    return Object.fromEntries(Object.entries(query).filter(([, value]) => value));
  };
  const list = await createPaginatedList(async (page) => {
    const query = getQuery();
    const { sessions, total } = await api.get("/sessions", { ...page, ...query });
    const isFiltered = Object.keys(query).length > 0;
    const conditions = Object.entries(query).map(([name, value]) => LINK_FILTERS[name]?.(value));
    const found = [`Found ${formatCount(total, "phone call")}`, ...conditions.filter(Boolean)];
    const columns = ["Began", "Ending", "Destination", "Caller’s turns", "Duration"];
    const rows = sessions.map((session) => renderRow(session, router));
    const emptyMessage = "Each call on a phone line appears here. Test calls do not.";
    const content = [
      isFiltered &&
        h(
          ".row",
          h("span.hint", { role: "status" }, `${found.join(", ")}.`),
          itemName && h("a", { href: buildHash(router.name, "sessions") }, "Show all"),
        ),
      total > 0 && renderTable(columns, rows),
      !total && !isFiltered && renderEmptyState("phone", "No phone calls yet", emptyMessage),
    ];
    return { content, total };
  });
  const filters = h(
    "search.pair",
    { onchange: () => list.reload().catch(showErrorToast) },
    renderField("Ending", controls.outcome),
    renderField("Destination", controls.destination),
    renderField("Reference or call id", controls.reference),
  );
  const fetchCsv = () => api.getBlob("/sessions.csv", getQuery());
  return [
    renderHeading(
      "Sessions",
      "Whole phone calls, from the greeting to the transfer, newest first.",
      createDownloadButton("Download as CSV", fetchCsv, `${router.name}-sessions.csv`),
    ),
    renderCard(null, filters),
    renderCard(null, list),
  ];
}
