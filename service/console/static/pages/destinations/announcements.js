// Announcements of a router or a destination: the list, and the dialog that adds one.

import { showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { h, setChildren } from "../../ui/dom.js";
import { formatDateTime, formatLocalTime, quoteText } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { createSentenceInput } from "../../ui/inputs.js";
import { renderWarning } from "../../ui/widgets.js";

const DEFAULT_DURATION_MS = 4 * 3600_000;

const isUnexpired = ({ ends_at }) => new Date(ends_at) > new Date();

/** Returns one line with the text and the period of an announcement. */
export const formatAnnouncement = ({ text, starts_at, ends_at }) =>
  `${quoteText(text)} ${starts_at ? `from ${formatDateTime(starts_at)} ` : ""}until ${formatDateTime(ends_at)}`;

function askForAnnouncement(description, submit) {
  const { element: textInput, getValue: getText } = createSentenceInput("");
  Object.assign(textInput, { name: "text", required: true });
  const startInput = h("input", { type: "datetime-local", name: "starts_at" });
  const endInput = h("input", {
    type: "datetime-local",
    name: "ends_at",
    required: true,
    min: formatLocalTime(Date.now()),
    value: formatLocalTime(Date.now() + DEFAULT_DURATION_MS),
  });
  const readTime = ({ value }) => (value ? new Date(value).toISOString() : null);
  return openDialog({
    title: "New announcement",
    body: [
      renderField("What callers hear", textInput, description),
      renderField("From", startInput, "Now, if empty. Times are this computer's."),
      renderField("Until", endInput, "It then stops by itself."),
    ],
    confirm: "Announce",
    submit: () =>
      submit({ text: getText(), starts_at: readTime(startInput), ends_at: readTime(endInput) }),
  });
}

/**
 * Returns {list, addButton} for the announcements of `owner`, the router or destination at `path`.
 * `description` says who hears them.
 */
export function createAnnouncementControls({ api, announceChange }, path, owner, description) {
  const list = h(".stack.tight");
  const refresh = async () => show(await api.get(path));
  // Reads the list again, to keep another operator's announcement.
  async function update(edit) {
    const { announcements } = await api.get(path);
    return api.patch(path, { announcements: edit(announcements.filter(isUnexpired)) });
  }
  function report(saved, message) {
    show(saved);
    announceChange(saved, message, refresh);
  }
  function show({ announcements }) {
    const renderItem = (item) => {
      const isOther = (other) => JSON.stringify(other) !== JSON.stringify(item);
      const remove = async () =>
        report(await update((items) => items.filter(isOther)), "Announcement removed.");
      return renderWarning(
        h(
          ".row.between",
          h("span", `Announcement: ${formatAnnouncement(item)}`),
          showIfEditable(createButton(".quiet", "Remove", remove)),
        ),
      );
    };
    setChildren(list, announcements.filter(isUnexpired).map(renderItem));
    list.hidden = !list.firstChild;
  }
  const addButton = createButton("", "Announce…", async () => {
    const saved = await askForAnnouncement(description, (item) =>
      update((items) => [...items, item]),
    );
    if (saved) report(saved, "Announcement saved.");
  });
  show(owner);
  return { list, addButton };
}
