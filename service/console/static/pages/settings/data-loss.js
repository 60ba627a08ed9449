// Confirmation of destructive settings changes.

import { openDialog } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";

const confirmWarnings = (warnings) =>
  openDialog({
    title: "Are you sure?",
    body: warnings.map((text) => h("p", text)),
    confirm: "Go ahead",
    danger: true,
  });

/**
 * Returns true if `changes` to `router` are not destructive, otherwise a promise of the operator's
 * confirmation.
 */
export function confirmDestructiveChanges(router, changes) {
  const isReduced = (name) => changes[name] < router[name];
  const warnings = [
    router.fallback &&
      changes.fallback === null &&
      `Without its fallback, ${router.fallback}, this router stops taking calls from phone lines.`,
    router.fallback &&
      changes.shadow &&
      `In shadow mode, callers on this router's phone lines are offered nothing, and go to ${router.fallback}.`,
    (isReduced("retention_days") || isReduced("retained_calls")) &&
      "The words of calls beyond the new limit are deleted. What they taught stays, and can no longer be undone.",
    changes.dialogue?.greeting === "" &&
      "Without a greeting, callers hear silence and are not asked what they want.",
    isReduced("keep_audio_days") && "Recordings beyond the new limit are deleted.",
  ].filter(Boolean);
  return !warnings.length || confirmWarnings(warnings);
}

/**
 * Resolves to the result of `sendRequest(query)`. On a 409 that requires `forget_expired`, retries
 * with it if the operator confirms, or else resolves to false.
 */
export const sendWithForgetConfirmation = (sendRequest) =>
  sendRequest({}).catch(async (error) => {
    if (error.status !== 409 || !error.message.includes("forget_expired")) throw error;
    const warning =
      "The router will learn again from the examples and calls that are still on record. What it learned from calls that have expired is left behind.";
    return (await confirmWarnings([warning])) && sendRequest({ forget_expired: true });
  });
