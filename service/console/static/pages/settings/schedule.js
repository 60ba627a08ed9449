// The opening hours of a router or a destination, as the service understood them.

import { h } from "../../ui/dom.js";
import { renderCollapsible, renderTable } from "../../ui/widgets.js";

const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeZone: "UTC" });

/** Returns `hours` for display, marking each range that ends on the next day. */
const formatHours = (hours) =>
  ({ closed: "Closed", "24h": "All day" })[hours] ??
  hours.replace(
    /([\d:]+)-([\d:]+)/g,
    (_, start, end) => `${start}–${end}${end <= start ? " the next day" : ""}`,
  );

/** Returns the week and the coming exceptions of `schedule`, or null if it is null. */
export function renderSchedule(schedule) {
  if (!schedule) return null;
  const { week, exceptions, time_zone } = schedule;
  const weekRows = Object.entries(week).map(([weekday, hours]) => [weekday, formatHours(hours)]);
  const exceptionRows = exceptions.map(({ day, hours, holiday }) => [
    [dayFormat.format(new Date(day)), holiday && ` (${holiday})`],
    formatHours(hours),
  ]);
  return h(
    ".stack.schedule",
    renderTable(["Day", `Saved hours, in ${time_zone}`], weekRows),
    exceptions.length > 0 &&
      renderCollapsible("Coming exceptions", false, renderTable(["Date", "Hours"], exceptionRows)),
  );
}
