// References between routers and destinations: the effects of a deletion, and link approval.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { renderWarning } from "../../ui/widgets.js";

/**
 * Resolves to a warning of what deleting `path` (a destination's, or "" for the router) would
 * affect, or to false if nothing refers to it.
 */
export async function fetchDeletionWarning({ api, router }, path) {
  const { referrers } = await api.get(`${path}/referrers`);
  const renderEffect = ({ router: owner, consequence }) =>
    h("p", owner && owner !== router.name && `Router ${owner}: `, consequence);
  return (
    referrers.length > 0 &&
    renderWarning(h("strong", "It is in use. Without it:"), referrers.map(renderEffect))
  );
}

/** Returns a button that approves the link from `router` to `nextRouter`, if it needs approval. */
export function createApproveLinkButton(api, router, nextRouter, onApproved) {
  const approveLink = async () => {
    await api.put(`/links/${nextRouter}`);
    await onApproved();
  };
  return (
    router.unapproved_links.includes(nextRouter) &&
    showIfEditable(h(".row", createButton("", `Approve the link to ${nextRouter}`, approveLink)))
  );
}
