// Destination list page.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { createIcon, h, setChildren } from "../../ui/dom.js";
import { buildHash, formatCount, formatNumber } from "../../ui/format.js";
import {
  renderCard,
  renderEmptyState,
  renderHeading,
  renderTable,
  renderTag,
} from "../../ui/widgets.js";
import { createAnnouncementControls } from "./announcements.js";
import { addDestination } from "./creation.js";
import { describeOutcome } from "./fields.js";
import {
  renderCapabilityWarnings,
  renderConfigWarnings,
  renderDeclineAlerts,
  renderDestinationLink,
  renderStatusTags,
  renderUnpronounceableWarning,
} from "./notices.js";
import { filterDestinations } from "./picker.js";

/** Resolves to the Destinations page content for `context`. */
export async function renderDestinationsPage(context) {
  const { api, router } = context;
  const { destinations } = await api.get("/destinations");
  const actions = showIfEditable([
    h("a.button", { href: buildHash(router.name, "data") }, "Import a file"),
    createButton(".primary", [createIcon("plus"), "New destination"], () =>
      addDestination(context),
    ),
  ]);
  const description = "The places where calls can go.";
  if (!destinations.length) {
    const text =
      "A name and one example of what callers say are enough to start. The router learns the rest from their choices.";
    return [
      renderHeading("Destinations", description),
      renderCapabilityWarnings(router),
      renderCard(null, renderEmptyState("signpost", "No destinations yet", text, actions)),
    ];
  }
  const renderRow = (destination) => [
    h(
      ".row",
      renderDestinationLink(router, destination.name),
      renderStatusTags(destination),
      destination.key && renderTag("plain", `Key ${destination.key}`),
    ),
    destination.prompt || h("span.hint", "Its name"),
    describeOutcome(destination) ?? h("span.hint", "No number"),
    formatNumber(destination.examples),
  ];
  const list = h(".destinations");
  const resultCount = h("span.hint", { role: "status" });
  const searchInput = h("input.search", {
    type: "search",
    "aria-label": "Search destinations",
    placeholder: "Search",
  });
  searchInput.oninput = () => {
    const matches = filterDestinations(destinations, searchInput.value);
    setChildren(
      resultCount,
      searchInput.value && `${formatNumber(matches.length)} of `,
      formatCount(destinations.length, "destination"),
    );
    setChildren(
      list,
      matches.length
        ? renderTable(["Name", "Spoken prompt", "Goes to", "Examples"], matches.map(renderRow))
        : h("p.hint", "Nothing matches."),
    );
  };
  searchInput.oninput();
  const announcements = createAnnouncementControls(context, "", router, "Said before the greeting.");
  return [
    renderHeading("Destinations", description, showIfEditable(announcements.addButton), actions),
    announcements.list,
    [
      renderConfigWarnings,
      renderCapabilityWarnings,
      renderDeclineAlerts,
      renderUnpronounceableWarning,
    ].map((renderNotice) => renderNotice(router)),
    renderCard(null, h(".row.between", searchInput, resultCount), list),
  ];
}
