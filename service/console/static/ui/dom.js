// DOM construction. Strings become text nodes, so user input is never parsed as markup.

const flattenChildren = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

function buildElement(createElement, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  element.append(...flattenChildren(children));
  for (const [name, value] of Object.entries(properties)) {
    if (value == null || value === false) continue;
    if (name === "style")
      Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value") element.value = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/**
 * Returns an HTML element (hyperscript): `h("p.hint", {title}, ...children)`. The tag in `selector`
 * defaults to "div"; a leading object in `children` sets properties.
 */
export const h = (selector, ...children) =>
  buildElement((tag) => document.createElement(tag), selector, children);

/** Returns an SVG element; `selector` and `children` are as for `h`. */
export const createSvgElement = (selector, ...children) =>
  buildElement(
    (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag),
    selector,
    children,
  );

/** Replaces the children of `element` with `children`, flattened and without empty values. */
export const setChildren = (element, ...children) =>
  element.replaceChildren(...flattenChildren(children));

/** Returns a span in which `name` wraps after underscores. */
export const renderWrappableName = (name) =>
  h(
    "span",
    name.split(/(?<=_)/).map((part) => [part, h("wbr")]),
  );

const ICONS = {
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  signpost: "M12 3v3M12 13v8M5 6h12l3 3.5L17 13H5z",
  tray: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  list: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  chart: "M4 4v16h16M8 15l4-5 3 3 5-7",
  sliders: "M4 7h9M17 7h3M4 17h3M11 17h9M15 4v6M9 14v6",
  phone: "M5 4h4l1.5 5L8 10.5a12 12 0 0 0 5.5 5.5l1.5-2.5 5 1.5v4l-1 1C11 20 4 13 4 5z",
  transfer: "M8 19V5M4 9l4-4 4 4M16 5v14M12 15l4 4 4-4",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  plus: "M12 5v14M5 12h14",
  play: "M8 5v14l11-7z",
  stop: "M7 7h10v10H7z",
  check: "M5 13l4 4L19 7",
  call: "M5 4h4l1.5 5L8 10.5a12 12 0 0 0 5.5 5.5l1.5-2.5 5 1.5v4l-1 1C11 20 4 13 4 5zM14 4a6 6 0 0 1 6 6M14 7.5a2.5 2.5 0 0 1 2.5 2.5",
  plug: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  shield: "M12 3l7 3v5c0 5-3 8-7 10-4-2-7-5-7-10V6zM9 12l2 2 4-4",
  clock: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4l3 2",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
};

/** Returns the decorative SVG icon for `name`, a key of `ICONS`. */
export const createIcon = (name) =>
  createSvgElement(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    createSvgElement("path", { d: ICONS[name] }),
  );
