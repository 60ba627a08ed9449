// Router settings page. Common settings come first; the rest are collapsed.

import { h } from "../../ui/dom.js";
import { createEditForm, createEditor } from "../../ui/editor.js";
import { buildHash } from "../../ui/format.js";
import { renderCard, renderCollapsible, renderHeading } from "../../ui/widgets.js";
import {
  renderCapabilityWarnings,
  renderConfigWarnings,
  renderUnpronounceableWarning,
} from "../destinations/notices.js";
import { fetchDialogueFields } from "./dialogue.js";
import { ROUTER_FIELDS } from "./fields.js";
import { confirmDestructiveChanges, sendWithForgetConfirmation } from "./data-loss.js";
import { renderSchedule } from "./schedule.js";

const COMMON_PROMPTS = ["dialogue.greeting", "dialogue.transferring", "dialogue.line_closed"];

/** Resolves to the Settings page content for `router`, edited through `api`. */
export async function renderSettingsPage({ api, router, reload, announceChange }) {
  const [dialogueFields, { destinations }] = await Promise.all([
    fetchDialogueFields(),
    api.get("/destinations"),
  ]);
  const choices = { destinations: destinations.map(({ name }) => name) };
  const editor = createEditor({ ...ROUTER_FIELDS, ...dialogueFields }, router, choices);
  const { renderFields } = editor;
  const otherFieldNames = Object.keys(dialogueFields).filter(
    (name) => !COMMON_PROMPTS.includes(name),
  );
  const filterFieldNames = (isPrompt) =>
    otherFieldNames.filter((name) => dialogueFields[name].isPrompt === isPrompt);
  const renderSection = (title, ...content) =>
    renderCard(null, renderCollapsible(h("h2", title), false, content));

  const saveChanges = async (changes) =>
    (await confirmDestructiveChanges(await api.get(""), changes)) &&
    sendWithForgetConfirmation((query) => api.patch("", changes, query));
  const rerender = async (saved) => {
    await reload();
    if (saved) announceChange(saved, "Settings saved.");
  };

  const href = buildHash(router.name, "settings", "pronunciations");
  const pronunciationsLink = h("a", { href }, "Give it a pronunciation");
  const content = createEditForm(
    { selector: ".stack.settings", editor, save: saveChanges, rerender },
    renderCard(
      "Routing",
      renderFields("fallback", "language"),
      renderCapabilityWarnings(router),
      renderFields("k", "precision"),
    ),
    renderCard(
      "When the line is open",
      h(
        "p.hint",
        router.schedule
          ? `It is ${router.open ? "open" : "closed"} now.`
          : "Always, unless you give it hours.",
      ),
      renderSchedule(router.schedule),
      renderFields("hours", "time_zone", "holidays", "after_hours"),
    ),
    renderCard(
      "What callers hear",
      renderFields(...COMMON_PROMPTS),
      renderCollapsible("All other prompts", false, renderFields(...filterFieldNames(true))),
    ),
    renderCard("Learning", renderFields("frozen", "shadow")),
    renderCard(
      "Terms",
      h(
        "p.hint",
        "Product names and the like, by kind. They are heard more readily and picked out of each call.",
      ),
      renderUnpronounceableWarning(router),
      renderFields("terms"),
      h("p", "Is a word misheard? ", pronunciationsLink, "."),
    ),
    renderSection("On the phone", renderFields(...filterFieldNames(false))),
    renderSection(
      "What is kept",
      renderFields("retention_days", "retained_calls", "answer_hours", "keep_audio_days"),
    ),
    renderSection(
      "Advanced",
      renderFields(
        "fixed_k",
        "rejection_rate",
        "use_names",
        "algorithm",
        "encoder",
        "vocabulary",
        "channel",
      ),
    ),
  );
  return [
    renderHeading("Settings", "Nothing changes until you save."),
    renderConfigWarnings(router),
    content,
  ];
}
