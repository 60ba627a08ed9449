// Polls router status and menu badge counts, and warns when a change makes checks fail.

import { session } from "../io/api.js";
import { createButton } from "../ui/buttons.js";
import { h, setChildren } from "../ui/dom.js";
import { buildHash, formatCount, formatNumber, quoteText } from "../ui/format.js";
import { renderWarning } from "../ui/widgets.js";
import { alertElement, badges, statusElement } from "./layout.js";

const POLL_INTERVAL_SECONDS = { pending: 2, idle: 30 };
const MAX_LISTED_CHECKS = 3;

let activeMonitor = null;
let pollTimer;

/** Polls the router `name` through `api`. `undo` handles the regression warning's undo button. */
export function startMonitoring(name, api, undo) {
  if (activeMonitor?.name !== name) {
    stopMonitoring();
    activeMonitor = {
      name,
      api,
      undo,
      passingIds: new Set(),
      regressedIds: new Set(),
      queue: Promise.resolve(),
    };
  }
  refreshStatus();
}

/** Stops polling, and clears the alert, status and badges. */
export function stopMonitoring() {
  activeMonitor = null;
  clearTimeout(pollTimer);
  [alertElement, statusElement, ...Object.values(badges)].forEach((element) =>
    setChildren(element),
  );
}

/**
 * Queues a status poll; `undoChange` reverts the change that triggered it. Polls are serialized, so
 * check results from before a change precede those after it.
 */
export function refreshStatus(undoChange) {
  const monitor = activeMonitor;
  if (monitor) monitor.queue = monitor.queue.then(() => pollStatus(monitor, undoChange));
}
session.onChange = refreshStatus;

async function pollStatus(monitor, undoChange) {
  const { api } = monitor;
  const [router, review, checkResults] = await Promise.all([
    api.get(""),
    api.get("/review", { limit: 0 }),
    api.get("/checks"),
  ]).catch(() => []);
  if (monitor !== activeMonitor) return;
  monitor.undoLastChange = undoChange ?? monitor.undoLastChange;
  if (router) {
    setChildren(badges.review, review.total > 0 && formatNumber(review.total));
    setChildren(badges.checks, checkResults.failing > 0 && formatNumber(checkResults.failing));
    setChildren(
      statusElement,
      getStatusMessages(router).map((text) => h("p", text)),
    );
    detectRegressions(monitor, checkResults);
  }
  clearTimeout(pollTimer);
  const isPending = router?.pending || checkResults?.pending;
  pollTimer = setTimeout(
    refreshStatus,
    1000 * POLL_INTERVAL_SECONDS[isPending ? "pending" : "idle"],
  );
}

const getStatusMessages = (router) =>
  [
    !session.canEdit && "This key is read-only.",
    !router.open && "The line is closed now.",
    router.frozen && "Learning is frozen.",
    router.shadow && "In shadow mode.",
    router.pending && "Updating in the background. Calls go on.",
  ].filter(Boolean);

/** Attributes newly failing `checks` to the last change, until no rebuild is `pending`. */
function detectRegressions(monitor, { checks, pending }) {
  const failingChecks = checks.filter(({ passed }) => !passed);
  const regressions = failingChecks.filter(({ check_id }) => monitor.passingIds.has(check_id));
  if (monitor.undoLastChange && regressions.length) {
    monitor.regressedIds = new Set(regressions.map(({ check_id }) => check_id));
    showRegressionWarning(monitor, regressions, monitor.undoLastChange);
  } else if (!failingChecks.some(({ check_id }) => monitor.regressedIds.has(check_id)))
    setChildren(alertElement);
  monitor.passingIds = new Set(
    checks.filter(({ passed }) => passed).map(({ check_id }) => check_id),
  );
  if (!pending) monitor.undoLastChange = null;
}

function showRegressionWarning({ name, undo }, regressions, undoChange) {
  const renderCheck = ({ text, destination, problem }) =>
    h("p", quoteText(text), destination && ` must reach ${destination}.`, ` ${problem}`);
  setChildren(
    alertElement,
    renderWarning(
      h("strong", `Your change broke ${formatCount(regressions.length, "check")}.`),
      regressions.slice(0, MAX_LISTED_CHECKS).map(renderCheck),
      h(
        ".row",
        createButton(".small", "Take the change back", () => undo(undoChange)),
        createButton(".small", "Keep it", () => setChildren(alertElement)),
        h("a", { href: buildHash(name, "checks") }, "See all checks"),
      ),
    ),
  );
}
