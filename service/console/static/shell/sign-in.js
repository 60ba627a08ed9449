// Sign-in with an API key.

import { session } from "../io/api.js";
import { h, setChildren } from "../ui/dom.js";
import { createForm, renderField } from "../ui/forms.js";
import { renderCard } from "../ui/widgets.js";
import { renderBrand } from "./layout.js";

/**
 * Stores `key` with header-unsafe characters percent-encoded, so that a typo fails like any invalid
 * key.
 */
const startSession = (key) => session.storeKey(key.trim().replace(/[^ -~]/gu, encodeURIComponent));

/** Moves the API key in a "#key=" URL fragment, if any, into the session. */
export function consumeKeyFromHash() {
  if (!location.hash.startsWith("#key=")) return;
  // Escape "+", which is valid in a key and which form decoding turns into a space.
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  history.replaceState(null, "", location.pathname);
  startSession(key);
}

/**
 * Renders the sign-in form into `container` with the optional error `reason`; calls `onSignIn` on
 * submit.
 */
export function showSignInPage(container, reason, onSignIn) {
  const keyInput = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const handleSubmit = () => {
    startSession(keyInput.value);
    return onSignIn();
  };
  const content = createForm(
    ".stack",
    handleSubmit,
    renderField(
      "Operator key",
      keyInput,
      "Or a read-only key. Whoever runs the service can give you one.",
    ),
    reason && h("p.problem", { role: "alert" }, reason),
    h("button.primary", "Sign in"),
  );
  setChildren(
    container,
    h("main.sign-in", renderCard(null, renderBrand(), h("h1", "Sign in"), content)),
  );
  document.title = "Sign in · callrouter";
  keyInput.focus();
}
