// Undo of a history entry or a time range, with a preview.

import { h } from "../../ui/dom.js";
import { formatDateTime, formatLocalTime } from "../../ui/format.js";
import { createForm, renderField } from "../../ui/forms.js";
import { createSelect } from "../../ui/inputs.js";
import { renderCard, renderCollapsible, renderWarning } from "../../ui/widgets.js";
import { confirmChanges } from "./diff.js";

const MINUTE_MS = 60_000;
const SCOPES = [
  ["all", "Everything"],
  ["calls", "Only what callers taught"],
  ["edits", "Only operators' edits"],
];

/**
 * Returns the value of `input` in UTC without seconds, so the service includes the whole minute.
 */
const getUtcMinute = (input) => `${new Date(input.value).toISOString().slice(0, 16)}Z`;

/**
 * Previews posting the undo `request` to `path`; if confirmed, posts it and calls `refresh`.
 * `describePreview` returns the dialog's summary sentence.
 */
export async function previewAndUndo(
  { api, announceChange },
  path,
  request,
  describePreview,
  refresh,
) {
  const getDialogOptions = (preview) => {
    const { conflicts, until } = preview;
    const conflictWarning =
      conflicts.length > 0 &&
      renderWarning(
        h("strong", "These were changed again later, and stay as they are"),
        conflicts.map((text) => h("p", text)),
      );
    // Reuse the preview's `until`, so that only previewed changes are undone.
    const confirmedRequest = {
      ...request,
      ...(until && { until }),
      keep_later: conflicts.length > 0,
    };
    return {
      title: "Take this back?",
      description: [h("p", describePreview(preview)), conflictWarning],
      confirm: conflictWarning ? "Take back the rest" : "Take back",
      submit: (etag) => api.post(path, confirmedRequest, {}, etag),
    };
  };
  const fetchPreview = () => api.post(path, { ...request, preview: true });
  const undoResult = await confirmChanges(fetchPreview, getDialogOptions);
  if (!undoResult) return;
  await refresh();
  announceChange(undoResult, "Taken back.", refresh);
}

/** Returns the card that undoes a time range of the router in `context`, then calls `refresh`. */
export function renderUndoPeriodCard(context, refresh) {
  const hourAgo = formatLocalTime(Date.now() - 60 * MINUTE_MS);
  const since = h("input", { type: "datetime-local", required: true, value: hourAgo });
  const until = h("input", { type: "datetime-local" });
  const scope = createSelect(SCOPES, "all");
  const handleSubmit = () => {
    const period = { since: getUtcMinute(since), until: until.value ? getUtcMinute(until) : null };
    const describePreview = (preview) =>
      `From ${formatDateTime(period.since)} to the end of ${formatDateTime(preview.until)}. History can take this back in turn.`;
    return previewAndUndo(
      context,
      "/undo",
      { ...period, scope: scope.value },
      describePreview,
      refresh,
    );
  };
  const undoHorizon = context.router.undo_reaches;
  return renderCard(
    null,
    renderCollapsible(
      h("h2", "Take back a period"),
      false,
      h(
        "p",
        "Such as a bad afternoon's edits, or a run of prank calls. You see what would change first.",
        undoHorizon &&
          ` Calls up to ${formatDateTime(undoHorizon)} have expired, and what they taught stays.`,
      ),
      createForm(
        ".stack",
        handleSubmit,
        h(
          ".pair",
          renderField("From", since),
          renderField("Until", until, "That minute counts too. If empty, until now."),
          renderField("What", scope),
        ),
        h(".row", h("button.primary", "See what would change")),
      ),
    ),
  );
}
