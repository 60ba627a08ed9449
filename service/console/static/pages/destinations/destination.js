// Destination page: details, examples, and the pause, merge and delete actions.

import { getDestinationPath, showIfEditable } from "../../io/api.js";
import { createButton, showToast } from "../../ui/buttons.js";
import { getDirtyForms, openDialog } from "../../ui/dialogs.js";
import { h, setChildren } from "../../ui/dom.js";
import { createEditForm, createEditor } from "../../ui/editor.js";
import { buildHash, formatCount } from "../../ui/format.js";
import { rethrowAsFieldError } from "../../ui/forms.js";
import { renderCard, renderCollapsible, renderHeading, renderWarning } from "../../ui/widgets.js";
import { confirmChanges } from "../history/diff.js";
import { renderSchedule } from "../settings/schedule.js";
import { createAnnouncementControls } from "./announcements.js";
import { renderExamplesCard, renderTrainingCallsCard } from "./examples.js";
import { DESTINATION_FIELDS } from "./fields.js";
import { renderConfigWarnings, renderStatusTags, rethrowAsMissingDestination } from "./notices.js";
import { pickDestination } from "./picker.js";
import { createApproveLinkButton, fetchDeletionWarning } from "./references.js";

function renderDetailsForm(destination, choices, save, rerender) {
  const editor = createEditor(DESTINATION_FIELDS, destination, choices);
  const renderSection = (title, names, description, summary) => {
    const isUsed = names.some((name) => destination[name]?.length || destination[name] === true);
    return renderCollapsible(
      title,
      isUsed,
      description && h("p.hint", description),
      summary,
      editor.renderFields(...names),
    );
  };
  return createEditForm(
    { selector: ".stack", editor, save, rerender },
    editor.renderFields("name", "prompt", "outcome", "target", "next_router", "message"),
    renderSection(
      "Numbers to ask for",
      ["collect"],
      "The agent gets them with the call. A priority destination never asks.",
    ),
    renderSection("Overflow and keypad", ["overflow", "key"]),
    renderSection(
      "Hours and alternative",
      ["hours", "time_zone", "holidays", "alternative"],
      "Those left empty are the router's, which never close a priority, message-only or after-hours destination.",
      renderSchedule(destination.schedule),
    ),
    renderSection("Priority and pinned phrases", ["priority", "phrases"]),
  );
}

function renderClosedWarning({ paused, open, alternative }) {
  const alternativeText = `Its callers are told so, and get ${alternative ?? "the router's after-hours destination or fallback"}.`;
  if (paused) return renderWarning(`Paused. ${alternativeText} It keeps what it has learned.`);
  return !open && renderWarning(`Closed now. ${alternativeText}`);
}

/** Resolves to the page content for the destination `context.itemName`. */
export async function renderDestinationPage(context) {
  const { api, router, routers, itemName, replaceRoute, announceChange } = context;
  const path = getDestinationPath(itemName);
  const buildDestinationHash = (...name) => buildHash(router.name, "destinations", ...name);
  const { destinations } = await api.get("/destinations");
  const stored = destinations.find((candidate) => candidate.name === itemName.normalize());
  if (!stored) {
    showToast(
      `There is no destination ${itemName}. History shows if it was renamed, merged or deleted.`,
    );
    return replaceRoute(buildDestinationHash());
  }
  const { name } = stored;
  const choices = {
    destinations: destinations.map((candidate) => candidate.name).filter((other) => other !== name),
    routers: routers.filter((other) => other !== router.name),
    timeZone: router.time_zone,
  };
  const announcements = createAnnouncementControls(
    context,
    path,
    stored,
    `Said to callers who want ${name}, who can then decide whether to be put through.`,
  );
  const headerElement = h(".stack");
  const detailsElement = h("div");
  const patchDestination = (changes) =>
    api
      .patch(path, changes)
      .catch(rethrowAsMissingDestination(name))
      .catch(rethrowAsFieldError("name", 409));

  /** Re-renders the header without resetting the forms; resolves to the current destination. */
  async function refreshHeader() {
    const [currentDestination, currentRouter] = await Promise.all([api.get(path), api.get("")]);
    const hadFocus = headerElement.contains(document.activeElement);
    showHeader(currentDestination, currentRouter);
    if (hadFocus) headerElement.querySelector("button").focus();
    return currentDestination;
  }
  function showHeader(destination, currentRouter) {
    const { paused } = destination;
    const togglePaused = async () => {
      const saved = await patchDestination({ paused: !paused });
      await refreshHeader();
      announceChange(
        saved,
        paused ? `${name} is offered again.` : `${name} is paused.`,
        refreshHeader,
      );
    };
    const actions = showIfEditable([
      createButton("", paused ? "Resume" : "Pause", togglePaused),
      announcements.addButton,
      createButton("", "Merge…", mergeDestination),
      createButton(".risky", "Delete…", deleteDestination),
    ]);
    const tags = h("span.row", renderStatusTags(destination));
    setChildren(
      headerElement,
      renderHeading(name, tags, actions),
      announcements.list,
      renderClosedWarning(destination),
      renderConfigWarnings(currentRouter, name),
      createApproveLinkButton(api, currentRouter, destination.next_router, refreshHeader),
    );
  }
  const showDetails = (destination) =>
    setChildren(
      detailsElement,
      renderDetailsForm(destination, choices, patchDestination, rerender),
    );

  async function rerender(saved) {
    if (saved && saved.name !== name) {
      const getExampleInput = () => document.querySelector("main [name=text]");
      const { value } = getExampleInput(); // unsubmitted example text
      await replaceRoute(buildDestinationHash(saved.name));
      getExampleInput().value = value;
    } else showDetails(await refreshHeader());
    if (saved) announceChange(saved, `Saved ${saved.name}.`);
  }

  async function mergeDestination() {
    const mergeTarget = await pickDestination(api, {
      title: `Merge ${name} into…`,
      description: `Its examples and calls go to the one you pick, and ${name} is removed.${getDirtyForms().length ? " Your unsaved edits on this page go with it." : ""}`,
      confirm: "Next",
      excludedName: name,
      submit: (picked) => picked,
    });
    const postMerge = (preview, etag) =>
      api.post(`${path}/merge`, { into: mergeTarget, preview }, {}, etag);
    const title = `Merge ${name} into ${mergeTarget}?`;
    const dialogOptions = { title, confirm: "Merge", submit: (etag) => postMerge(false, etag) };
    const merged = await confirmChanges(
      () => mergeTarget && postMerge(true),
      () => dialogOptions,
    );
    if (!merged) return;
    await replaceRoute(buildDestinationHash(mergeTarget));
    announceChange(merged, `Merged ${name} into ${mergeTarget}.`);
  }

  async function deleteDestination() {
    const { examples } = await api.get(path).catch(rethrowAsMissingDestination(name));
    const deleted = await openDialog({
      title: `Delete ${name}?`,
      body: [
        h(
          "p",
          `Its ${formatCount(examples, "example")} and what calls taught about it go too. History can bring it back. To stop offering it for a while, pause it instead.`,
        ),
        await fetchDeletionWarning(context, path),
      ],
      confirm: "Delete",
      danger: true,
      submit: () => api.delete(path),
    });
    if (!deleted) return;
    await replaceRoute(buildDestinationHash());
    announceChange(deleted, `Deleted ${name}.`);
  }

  showHeader(stored, router);
  showDetails(stored);
  const trainingCards = await Promise.all([
    renderExamplesCard(context, name),
    renderTrainingCallsCard(context, name),
  ]);
  return [
    h("a.back", { href: buildDestinationHash() }, "← All destinations"),
    headerElement,
    h(".columns", h(".stack", trainingCards), renderCard("Details", detailsElement)),
  ];
}
