// Review queue: unrouted calls, clustered for bulk resolution.

import { createButton } from "../../ui/buttons.js";
import { h, setChildren } from "../../ui/dom.js";
import { formatCount, formatNumber } from "../../ui/format.js";
import { renderCard, renderEmptyState, renderHeading } from "../../ui/widgets.js";
import { renderFrozenWarning } from "../destinations/notices.js";
import { renderGroupCard } from "./group.js";
import { renderHeldCard } from "./held.js";

const GROUPS_PAGE_SIZE = 20;
const MAX_GROUPS = 500;

/** Resolves to the Review page content for `context`. */
export async function renderReviewPage(context) {
  const { api, announceChange } = context;
  const list = h(".stack");
  const footer = h(".row.between");
  const title = renderHeading(
    "Review",
    "Calls that were rejected or ended in “none of these”, grouped by meaning. A large group is often a destination that you lack.",
  );
  let limit = GROUPS_PAGE_SIZE;
  // Keyed by call id, because the groups are reclustered after each resolution.
  const reviewState = {
    uncheckedIds: new Set(),
    expandedIds: new Set(),
    refresh: () => loadGroups(),
  };

  /** Returns a handler that reports `result` for `groupIndex`; `result` is false on cancel. */
  const createResolvedHandler = (groupIndex) => async (result) => {
    if (!result) return;
    const { call_ids, outcome } = result;
    await loadGroups(groupIndex);
    const message = call_ids.length
      ? `${formatCount(call_ids.length, "call")} ${outcome}.`
      : "Those calls had already been settled.";
    announceChange(result, message, () => loadGroups(groupIndex));
  };

  /** Reloads the groups, and focuses the one at `groupIndex` for keyboard navigation. */
  async function loadGroups(groupIndex) {
    const { groups, held, total, grouped, total_groups } = await api.get("/review", { limit });
    const loadMore = () => {
      limit += GROUPS_PAGE_SIZE;
      return loadGroups(held.length + groups.length);
    };
    const emptyState = renderEmptyState(
      "check",
      "Nothing to review",
      "When callers turn down every option or are not understood, their calls gather here.",
    );
    const scope =
      grouped < total
        ? `the newest ${formatNumber(grouped)} of ${formatCount(total, "call")}`
        : formatCount(total, "call");
    const cards = [
      ...held.map((group, index) => renderHeldCard(context, group, createResolvedHandler(index))),
      ...groups.map((group, index) =>
        renderGroupCard(context, group, reviewState, createResolvedHandler(held.length + index)),
      ),
    ];
    setChildren(list, cards.length ? cards : renderCard(null, emptyState));
    setChildren(
      footer,
      total > 0 &&
        h(
          "p.hint",
          `Showing ${formatNumber(groups.length)} of ${formatCount(total_groups, "group")}, from ${scope}.`,
        ),
      groups.length < Math.min(total_groups, MAX_GROUPS) &&
        createButton("", "Show more groups", loadMore),
    );
    if (groupIndex !== undefined) (list.children[groupIndex] ?? title.querySelector("h1")).focus();
  }

  await loadGroups();
  return [title, renderFrozenWarning(context.router), list, footer];
}
