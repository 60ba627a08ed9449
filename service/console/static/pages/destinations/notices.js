// Warnings and status tags for a router and its destinations.

import { h, renderWrappableName } from "../../ui/dom.js";
import { buildHash, formatCount, formatNumber, formatPercent } from "../../ui/format.js";
import { renderTag, renderWarning } from "../../ui/widgets.js";
import { ROUTER_FIELDS } from "../settings/fields.js";
import { DESTINATION_FIELDS } from "./fields.js";

const MAX_VISIBLE_WORDS = 30;
const MAX_VISIBLE_WARNINGS = 4;

/** Returns a link to the destination `name` of `router`. */
export const renderDestinationLink = (router, name) =>
  h("a", { href: buildHash(router.name, "destinations", name) }, renderWrappableName(name));

/**
 * Returns the configuration warnings of `router`, limited to `destinationName` if given, or false
 * if there are none.
 */
export function renderConfigWarnings(router, destinationName) {
  const warnings = router.warnings.filter(
    ({ destination }) => !destinationName || destination === destinationName,
  );
  const renderMessage = ({ destination, field, message }) => {
    if (destinationName) return h("p", `${DESTINATION_FIELDS[field]?.label ?? field}: ${message}`);
    const settingsLink = h(
      "a",
      { href: buildHash(router.name, "settings") },
      ROUTER_FIELDS[field]?.label ?? field,
    );
    return h(
      "p",
      destination ? renderDestinationLink(router, destination) : settingsLink,
      `: ${message}`,
    );
  };
  const collapsedWarnings = warnings.slice(MAX_VISIBLE_WARNINGS);
  return (
    warnings.length > 0 &&
    renderWarning(
      warnings.slice(0, MAX_VISIBLE_WARNINGS).map(renderMessage),
      collapsedWarnings.length > 0 &&
        h(
          "details",
          h("summary", `${formatNumber(collapsedWarnings.length)} more`),
          collapsedWarnings.map(renderMessage),
        ),
    )
  );
}

/** Returns a warning that lists a router's `missing` language capabilities, or false. */
export const renderCapabilityWarnings = ({ missing: capabilityWarnings }) =>
  capabilityWarnings.length > 0 &&
  renderWarning(
    h("strong", "Missing for this router's language"),
    capabilityWarnings.map((text) => h("p", text.replaceAll("`", ""))),
  );

/** Returns a warning that lists the `unpronounceable` words of the router `name`, or false. */
export const renderUnpronounceableWarning = ({ name, unpronounceable: words }) =>
  words.length > 0 &&
  renderWarning(
    h(
      "p",
      `The recognizer cannot hear ${formatCount(words.length, "word")} from your examples and terms. Check the spelling, or `,
      h("a", { href: buildHash(name, "settings", "pronunciations") }, "say how each sounds"),
      ".",
    ),
    h(
      "p.row",
      words.slice(0, MAX_VISIBLE_WORDS).map((word) => renderTag("plain", word)),
      words.length > MAX_VISIBLE_WORDS && "…",
    ),
  );

/**
 * Returns a warning that lists the destinations of `router` with a rising decline rate, or false.
 */
export const renderDeclineAlerts = (router) =>
  router.turned_away.length > 0 &&
  renderWarning(
    h("p", "Callers have begun to turn these down. Answers that go against the examples wait in Review."),
    router.turned_away.map(({ destination, share: fraction }) =>
      h(
        "p",
        renderDestinationLink(router, destination),
        `: declined by ${formatPercent(fraction)} of its recent callers. Check its prompt and its calls.`,
      ),
    ),
  );

/** Returns the tags for a destination's `paused`, `open` and `priority` flags. */
export const renderStatusTags = ({ paused, open, priority }) => [
  paused ? renderTag("warn", "Paused") : !open && renderTag("plain", "Closed now"),
  priority && renderTag("good", "Priority"),
];

/**
 * Returns a `catch` handler that reports HTTP 404 as the concurrent removal of the destination
 * `name`.
 */
export const rethrowAsMissingDestination = (name) => (error) => {
  if (error.status !== 404) throw error;
  throw new Error(
    `There is no destination ${name} any more. It was renamed, merged or deleted elsewhere, as History shows. Nothing was saved.`,
  );
};

/** Returns a warning if learning is frozen for `router`, otherwise false. */
export const renderFrozenWarning = (router) =>
  router.frozen && renderWarning("Learning is frozen in Settings, so calls teach nothing for now.");
