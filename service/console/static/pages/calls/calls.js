// Call log with search, correction and erasure.

import { h, renderWrappableName } from "../../ui/dom.js";
import { createDownloadButton } from "../../ui/files.js";
import { describeDecision, formatCount, formatDateTime, formatPercent } from "../../ui/format.js";
import {
  createPaginatedList,
  renderCard,
  renderEmptyState,
  renderHeading,
  renderTable,
  renderTag,
} from "../../ui/widgets.js";
import { renderCallActions } from "./corrections.js";
import { createCallFilters } from "./filters.js";

function renderOutcome(call) {
  const { outcome, destination, action, first_right } = call;
  if (outcome === "unanswered") {
    const { tone, label } = describeDecision(call);
    return action === "offer" ? renderTag("plain", "No answer") : renderTag(tone, label);
  }
  if (outcome === "none_of_these") return renderTag("warn", "None of these");
  if (destination === null) return renderTag("plain", "Destination deleted");
  if (first_right && outcome === "chosen") return renderTag("good", "First option");
  return h(
    "span",
    h("span.hint", outcome === "chosen" ? "Chose " : "Corrected to "),
    renderWrappableName(destination),
  );
}

/** Resolves to the Calls page content for `context`. */
export async function renderCallsPage(context) {
  const { api, router } = context;
  function renderRow(call, reload) {
    // The options omit a closed destination, so the first of them would mislead.
    const topOption = call.reason !== "closed" && call.options[0];
    const metadata = [
      formatDateTime(call.time),
      call.test && "Test call",
      call.shadow && "Shadow",
      call.reference,
      ...Object.entries(call.attributes).map(([name, value]) => `${name}: ${value}`),
    ];
    return [
      h(
        "div",
        h("p", call.transcript || "(nothing)"),
        h("p.hint", metadata.filter(Boolean).join(" · ")),
      ),
      topOption &&
        h(
          "span",
          renderWrappableName(topOption.destination),
          " ",
          h("span.hint", formatPercent(topOption.probability)),
        ),
      renderOutcome(call),
      renderCallActions(context, call, reload),
    ];
  }

  const { destinations } = await api.get("/destinations");
  const filters = createCallFilters(destinations, () => list.reload());
  const list = await createPaginatedList(async (page, reload) => {
    const query = filters.getQuery();
    const { calls, total } = await api.get("/calls", { ...page, ...query });
    const isFiltered = Object.keys(query).length > 0;
    const resultCount = h("span.hint", { role: "status" }, `Found ${formatCount(total, "call")}.`);
    const rows = calls.map((call) => renderRow(call, reload));
    const emptyMessage = "Calls appear here as soon as a phone line sends them, or you try one.";
    const content = [
      isFiltered && h(".row", resultCount, filters.createClearButton()),
      total > 0 && renderTable(["Caller said", "Ranked first", "Outcome", "Correct"], rows),
      !total && !isFiltered && renderEmptyState("list", "No calls yet", emptyMessage),
    ];
    return { content, total };
  });
  list.classList.add("calls");
  const fetchCsv = () => api.getBlob("/calls.csv", filters.getQuery());
  return [
    renderHeading(
      "Calls",
      "The calls on record, newest first. A # stands for something secret that was hidden.",
      createDownloadButton("Download as CSV", fetchCsv, `${router.name}-calls.csv`),
    ),
    renderCard(null, filters.element),
    renderCard(null, list),
  ];
}
