// Application layout: router selector, navigation and router status.

import { session } from "../io/api.js";
import { createButton } from "../ui/buttons.js";
import { getDirtyForms } from "../ui/dialogs.js";
import { createIcon, h, setChildren } from "../ui/dom.js";
import { buildHash } from "../ui/format.js";
import { getAvailablePages } from "./pages.js";
import { openNewRouterDialog } from "./routers.js";

export const mainElement = h("main");
export const alertElement = h(".alarm", { role: "alert" });
export const statusElement = h(".state", { role: "status" });
export const badges = { review: h("span.badge"), checks: h("span.badge.failing") };

const routerSelect = h("select", { "aria-label": "Router" });
const newRouterButton = createButton(
  ".quiet",
  createIcon("plus"),
  openNewRouterDialog,
  "New router",
);
const nav = h("nav", { "aria-label": "Pages" });

/** Returns the logo and product name. */
export const renderBrand = () =>
  h(".brand", h("img", { src: "console/logo.svg", alt: "" }), h("span", "callrouter"));

/** Returns the application shell; its Sign out button calls `signOut`. */
export function renderLayout(signOut) {
  const focusHeading = () => mainElement.querySelector("h1").focus();
  return h(
    ".shell",
    h(
      "aside",
      h("button.skip", { onclick: focusHeading }, "Skip to the page"),
      renderBrand(),
      h(".picker", routerSelect, newRouterButton),
      nav,
      statusElement,
      createButton(".quiet.sign-out", "Sign out", signOut),
    ),
    h("div", alertElement, mainElement),
  );
}

/**
 * Renders `routerNames` with `routerName` selected, and the menu with `pageId` current.
 * `serviceInfo` tells whether the key may create routers.
 */
export function updateNavigation(serviceInfo, routerNames, routerName, pageId) {
  setChildren(
    routerSelect,
    routerNames.map((optionName) =>
      h("option", { selected: optionName === routerName }, optionName),
    ),
  );
  routerSelect.hidden = !routerNames.length;
  routerSelect.onchange = () => {
    location.hash = buildHash(routerSelect.value, pageId);
    if (getDirtyForms().length) routerSelect.value = routerName; // until the operator confirms navigation
  };
  newRouterButton.hidden = !session.canEdit || serviceInfo.router !== null || !routerNames.length;
  const renderLink = ([id, { title, icon: iconName }]) =>
    h(
      "a",
      { href: buildHash(routerName, id), "aria-current": id === pageId && "page" },
      createIcon(iconName),
      h("span", title),
      badges[id],
    );
  setChildren(nav, routerName && Object.entries(getAvailablePages()).map(renderLink));
  // On small screens the menu is one horizontally scrolling row.
  nav.scrollLeft = nav.querySelector("[aria-current]")?.offsetLeft - nav.clientWidth / 3;
}
