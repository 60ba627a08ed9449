// Renders changes with their old and new values, for the history page and for previews.

import { openDialog } from "../../ui/dialogs.js";
import { h } from "../../ui/dom.js";
import { formatCount, formatIdentifier, formatNumber, quoteText } from "../../ui/format.js";
import { renderTable, renderWarning } from "../../ui/widgets.js";
import { formatAnnouncement } from "../destinations/announcements.js";
import { formatCollectField } from "../destinations/collect.js";
import { DESTINATION_FIELDS } from "../destinations/fields.js";
import { getDialogueLabel } from "../settings/dialogue.js";
import { ROUTER_FIELDS } from "../settings/fields.js";

const MAX_TITLE_LABELS = 3;
const FIELDS_BY_SUBJECT = { setting: ROUTER_FIELDS, destination: DESTINATION_FIELDS };
const ITEM_FORMATTERS = { announcements: formatAnnouncement, collect: formatCollectField };
const OTHER_LABELS = { transcript: "Words", merged_into: "Merged into" };

function getFieldLabel(subject, field) {
  const [outerKey, ...rest] = field.split(".");
  const innerKey = rest.join(".");
  if (outerKey === "dialogue" && innerKey) return getDialogueLabel(innerKey);
  const label =
    FIELDS_BY_SUBJECT[subject]?.[outerKey]?.label ??
    OTHER_LABELS[outerKey] ??
    formatIdentifier(outerKey);
  return innerKey ? `${label}: ${innerKey}` : label;
}

const isBlank = (value) => value === null || value.length === 0;

function formatFieldValue(subject, field, value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (Object.hasOwn(ITEM_FORMATTERS, field) && Array.isArray(value))
    return value.map((item) => h("p", ITEM_FORMATTERS[field](item)));
  if (Array.isArray(value)) return value.join(", ");
  if (typeof value !== "object")
    return String(FIELDS_BY_SUBJECT[subject]?.[field]?.input.formatValue?.(value) ?? value);
  const { name, ...parts } = value;
  const lines = Object.entries(subject === "destination" ? parts : value)
    .filter(([key, part]) => part && !isBlank(part) && `${key}=${part}` !== "outcome=transfer")
    .map(([key, part]) =>
      h("p", `${getFieldLabel(subject, key)}: `, formatFieldValue(subject, key, part)),
    );
  return lines.length ? lines : name;
}

function renderChangeRow({ subject, name, field, before, after }) {
  const isRecord = !Object.hasOwn(FIELDS_BY_SUBJECT, subject);
  const subjectLabel = name
    ? `${formatIdentifier(subject)} ${isRecord ? "for " : ""}${name}`
    : formatIdentifier(subject);
  const owner = isRecord && field !== subject ? subjectLabel : name;
  const changeLabel = field
    ? [getFieldLabel(subject, field), owner && h("p.hint", owner)]
    : subjectLabel;
  const renderValue = (tagName, value) => {
    if (isBlank(value)) return h("span.hint", "none");
    return h(
      tagName,
      typeof value === "string" && !field
        ? quoteText(value)
        : formatFieldValue(subject, field, value),
    );
  };
  return [h("div", changeLabel), renderValue("del", before), renderValue("ins", after)];
}

/**
 * Returns a history entry's title: the form labels if its `changes` only edit fields of one object,
 * otherwise its `summary`.
 */
export function getEntryTitle({ kind, summary, changes, total }) {
  const [{ subject, name } = {}] = changes;
  const isSameObjectField = (change) =>
    change.field && change.subject === subject && change.name === name;
  const isFieldEdit =
    kind === "edit" &&
    Object.hasOwn(FIELDS_BY_SUBJECT, subject) &&
    changes.every(isSameObjectField);
  if (!isFieldEdit) return summary;
  const labels = changes.map(({ field }) => quoteText(getFieldLabel(subject, field)));
  const editedFields = total > MAX_TITLE_LABELS ? formatCount(total, "field") : labels.join(", ");
  return `Changed ${editedFields} ${name ? `of ${name}` : "in Settings"}`;
}

/** Returns a before/after table of `changes`. */
export const renderChangeTable = (changes) =>
  h(".changes", renderTable(["What", "Before", "After"], changes.map(renderChangeRow)));

/** Returns the elements for a preview's `warnings` and `changes`, out of `total` changes. */
export const renderChangeList = ({ changes, total, warnings }) => [
  warnings?.length > 0 && renderWarning(warnings.map((text) => h("p", text))),
  total > 0 && [
    h("h3", formatCount(total, "change")),
    h(".scroll", { tabindex: 0 }, renderChangeTable(changes)),
    changes.length < total &&
      h("p.hint", `${formatNumber(total - changes.length)} more examples or calls are not listed.`),
  ],
];

export const STALE_PREVIEW_NOTICE =
  "The router was edited after the last preview, so nothing was saved. This preview is new.";

/**
 * Shows the preview from `fetchPreview` in a dialog with `getDialogOptions(preview)`, whose `submit`
 * receives the preview's ETag. A stale preview is replaced. Resolves like `openDialog`.
 */
export async function confirmChanges(fetchPreview, getDialogOptions, notices = []) {
  const preview = await fetchPreview();
  if (!preview) return false;
  const { submit, ...dialogOptions } = getDialogOptions(preview);
  let isStale = false;
  const submitPreview = () =>
    submit(preview.etag).catch((error) => {
      isStale = error.status === 412;
      if (!isStale) throw error;
    });
  const result = await showPreviewDialog(
    { ...preview, warnings: [...notices, ...preview.warnings] },
    { ...dialogOptions, submit: submitPreview },
  );
  return isStale ? confirmChanges(fetchPreview, getDialogOptions, [STALE_PREVIEW_NOTICE]) : result;
}

function showPreviewDialog(preview, { description, ...dialogOptions }) {
  if (preview.total > 0) {
    const body = [
      typeof description === "string" ? h("p", description) : description,
      renderChangeList(preview),
    ];
    return openDialog({ ...dialogOptions, body, wide: true, danger: true });
  }
  const reasons = [...(preview.conflicts ?? []), ...preview.warnings];
  const body = reasons.map((text) => h("p", text));
  return openDialog({ title: "Nothing would change", body, cancel: "Close" });
}
