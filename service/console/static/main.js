// Entry point and hash router for #/ROUTER/PAGE/ITEM. A page is a function from the result of
// `createPageContext` to its elements.

import { createRouterApi, serviceApi, session } from "./io/api.js";
import { mainElement, renderLayout, updateNavigation } from "./shell/layout.js";
import { getAvailablePages } from "./shell/pages.js";
import { renderWelcomePage } from "./shell/routers.js";
import { consumeKeyFromHash, showSignInPage } from "./shell/sign-in.js";
import { refreshStatus, startMonitoring, stopMonitoring } from "./shell/monitor.js";
import { createButton, showToast } from "./ui/buttons.js";
import { confirmDiscard, getDirtyForms } from "./ui/dialogs.js";
import { h, setChildren } from "./ui/dom.js";
import { renderCard, renderEmptyState, renderHeading } from "./ui/widgets.js";

const appElement = document.getElementById("app");
const shell = renderLayout(async () => (await confirmDiscard()) && requireSignIn());

let navigationController = new AbortController(); // discards out-of-order page loads
let currentUrl = location.href;

function beginNavigation() {
  navigationController.abort();
  navigationController = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  return navigationController.signal;
}

function requireSignIn(reason) {
  session.clearKey();
  beginNavigation();
  stopMonitoring();
  showSignInPage(appElement, reason, showCurrentPage);
}

/**
 * Calls `undoChange`, then re-renders with `refresh`, which keeps unsaved edits, or else reloads
 * the page.
 */
async function handleUndo(undoChange, refresh) {
  if (!refresh && !(await confirmDiscard())) return;
  await undoChange();
  await (refresh ?? showCurrentPage)();
  showToast("Taken back.");
}

const createPageContext = (baseContext) => ({
  ...baseContext,
  refreshStatus,
  reload: showCurrentPage,
  /** Navigates to `hash`, replacing the obsolete URL in the browser history. */
  replaceRoute(hash) {
    history.replaceState(null, "", hash);
    return showCurrentPage();
  },
  /** Shows `message` in a toast, with an Undo button if the response has `undoChange`. */
  announceChange({ undoChange }, message, refresh) {
    const handleClick = () =>
      handleUndo(undoChange, baseContext.pageSignal.aborted ? null : refresh);
    showToast(message, { action: undoChange && createButton(".quiet", "Undo", handleClick) });
  },
});

async function buildPage(pageSignal) {
  const [serviceInfo, { routers }] = await Promise.all([
    serviceApi.get("/service"),
    serviceApi.get("/routers"),
  ]);
  if (pageSignal.aborted) return null;
  session.canEdit = serviceInfo.role === "operator";
  const pages = getAvailablePages();
  const [, requestedName, requestedPageId, itemName] = location.hash
    .split("/")
    .map(decodeURIComponent);
  const routerNames = routers.map((router) => router.name);
  const routerName = requestedName || routerNames[0];
  const pageId = Object.hasOwn(pages, requestedPageId) ? requestedPageId : Object.keys(pages)[0];
  const routerExists = routerNames.includes(routerName);
  updateNavigation(
    serviceInfo,
    routerNames,
    routerExists ? routerName : routerNames[0],
    routerExists && pageId,
  );
  if (!routerExists) stopMonitoring();
  if (!routerNames.length) return renderWelcomePage();
  if (!routerExists) return renderErrorPage(`There is no router named ${routerName}.`);
  const api = createRouterApi(routerName);
  const router = await api.get("");
  if (pageSignal.aborted) return null;
  startMonitoring(routerName, api, handleUndo);
  const renderPage = (itemName && pages[pageId].renderItem) || pages[pageId].render;
  return renderPage(
    createPageContext({ serviceInfo, router, routers: routerNames, api, itemName, pageSignal }),
  );
}

const renderErrorPage = (message) => [
  renderHeading("This page cannot be shown"),
  renderCard(
    null,
    renderEmptyState(
      "warning",
      message,
      "",
      createButton(".primary", "Try again", showCurrentPage),
      h("a.button", { href: "#/" }, "Start page"),
    ),
  ),
];

async function showCurrentPage() {
  consumeKeyFromHash();
  const hasUrlChanged = currentUrl !== location.href;
  currentUrl = location.href;
  if (!session.hasKey()) return requireSignIn();
  const pageSignal = beginNavigation();
  mainElement.ariaBusy = "true";
  const content = await buildPage(pageSignal).catch((error) => {
    if (error.status === 403 && !pageSignal.aborted) requireSignIn(error.message);
    return renderErrorPage(error.message);
  });
  if (pageSignal.aborted) return;
  mainElement.ariaBusy = "false";
  setChildren(mainElement, content);
  if (!shell.isConnected) setChildren(appElement, shell);
  const title = mainElement.querySelector("h1");
  document.title = `${title.textContent} · callrouter`;
  if (!document.activeElement.closest(".picker")) title.focus({ preventScroll: true });
  if (hasUrlChanged) scrollTo(0, 0);
}

session.onUnauthorized = requireSignIn;
addEventListener("hashchange", async () => {
  if (await confirmDiscard()) await showCurrentPage();
  else history.pushState(null, "", currentUrl);
});
addEventListener("beforeunload", (event) => getDirtyForms().length && event.preventDefault());
// By default, a file dropped outside a drop zone navigates away from the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
showCurrentPage();
