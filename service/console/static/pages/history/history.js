// Audit log of operators' changes: author, time and previous values.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { h, setChildren } from "../../ui/dom.js";
import { formatDateTime, formatNumber } from "../../ui/format.js";
import {
  createPaginatedList,
  renderCard,
  renderEmptyState,
  renderHeading,
  renderTag,
} from "../../ui/widgets.js";
import { getEntryTitle, renderChangeTable } from "./diff.js";
import { previewAndUndo, renderUndoPeriodCard } from "./undo.js";

const CHANGES_PAGE_SIZE = 500;

function renderHistoryEntry(context, entry, reload) {
  const { id, time, who: author, undoable, undone_by, total } = entry;
  const summary = getEntryTitle(entry);
  const body = h(".stack.tight");
  /** Renders `changes`: the first `requestedCount`, excluding those of deleted records. */
  const showChanges = (changes, requestedCount) => {
    const loadMore = async () => {
      const offset = changes === entry.changes ? 0 : requestedCount;
      const page = await context.api.get(`/history/${id}`, { offset, limit: CHANGES_PAGE_SIZE });
      showChanges([...(offset ? changes : []), ...page.changes], offset + CHANGES_PAGE_SIZE);
    };
    const table = renderChangeTable(changes);
    setChildren(
      body,
      changes.length > 0 &&
        (changes === entry.changes ? table : h(".scroll", { tabindex: 0 }, table)),
      requestedCount < total &&
        h(".row", createButton(".small.quiet", `Show more of ${formatNumber(total)}`, loadMore)),
    );
  };
  showChanges(entry.changes, entry.changes.length);
  const describePreview = () =>
    `${summary}, by ${author}, ${formatDateTime(time)}. All that came later stays.`;
  const handleUndo = () =>
    previewAndUndo(context, `/history/${id}/undo`, {}, describePreview, reload);
  const undoControl = undoable
    ? showIfEditable(createButton(".small", "Take back…", handleUndo, `Take back: ${summary}`))
    : renderTag("plain", undone_by ? "Taken back" : "Final");
  return h(
    "li.stack.tight",
    h(
      ".row.between",
      h(".grow", h("h3", summary), h("p.hint", `${formatDateTime(time)} · ${author}`)),
      undoControl,
    ),
    body,
  );
}

/** Resolves to the History page content for `context`. */
export async function renderHistoryPage(context) {
  const list = await createPaginatedList(async (page, reload) => {
    const { entries, total, reaches: oldestTime } = await context.api.get("/history", page);
    const items = entries.map((entry) => renderHistoryEntry(context, entry, reload));
    const oldestTimeText = oldestTime
      ? formatDateTime(oldestTime)
      : "the router's first recorded change";
    const content = total
      ? [h("ol.history", items), h("p.hint", `The history reaches back to ${oldestTimeText}.`)]
      : renderEmptyState(
          "clock",
          "No changes yet",
          "Each edit, import and correction will be listed here.",
        );
    return { content, total };
  });
  return [
    renderHeading("History", "Every operator's change, newest first. Only an erasure is final."),
    showIfEditable(renderUndoPeriodCard(context, list.reload)),
    renderCard(null, list),
  ];
}
