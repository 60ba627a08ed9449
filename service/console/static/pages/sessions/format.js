// Labels and links for sessions.

import { buildHash, formatIdentifier } from "../../ui/format.js";

export const OUTCOMES = {
  routed: { label: "Routed", tone: "good", style: "first" },
  fallback: { label: "Sent to the fallback", tone: "warn", style: "third" },
  abandoned: { label: "Abandoned", tone: "warn", style: "second" },
  in_progress: { label: "In progress", tone: "plain", style: "fourth" },
};

const END_REASONS = {
  caller_hung_up: "The caller hung up",
  chosen: "The caller chose",
  routed: "Sent straight on",
  key: "The caller pressed its key",
  person: "Wanted a person",
  nobody_free: "Nobody was free",
};

/** Returns the label of the end `reason`, or "" if it is null. */
export const describeEndReason = (reason) =>
  reason ? (END_REASONS[reason] ?? formatIdentifier(reason)) : "";

/** Returns `seconds` rounded, with its unit. */
export const formatSeconds = (seconds) => `${Math.round(seconds)} s`;

/** Returns the URL fragment of the sessions of `router` that match the API filters in `query`. */
export const buildSessionsHash = (router, query) =>
  buildHash(router.name, "sessions", new URLSearchParams(query));
