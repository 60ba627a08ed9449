// Endpoint URLs and API keys for telephony platforms.

import { serviceApi, session } from "../../io/api.js";
import { createButton, showToast } from "../../ui/buttons.js";
import { openDialog } from "../../ui/dialogs.js";
import { createIcon, h, setChildren } from "../../ui/dom.js";
import { createCopyField } from "../../ui/files.js";
import { buildHash, formatDateTime } from "../../ui/format.js";
import { renderField } from "../../ui/forms.js";
import { createSelect } from "../../ui/inputs.js";
import { renderCard, renderHeading, renderTable, renderWarning } from "../../ui/widgets.js";
import { renderConfigWarnings } from "../destinations/notices.js";

const ROLE_LABELS = { ivr: "Place calls", operator: "Use this console", reader: "Only look" };
const PLATFORMS = [
  {
    name: "Twilio",
    path: "/twilio",
    hint: "The number's “A call comes in” webhook. The service must be started with your Twilio token.",
  },
  {
    name: "VoiceXML",
    path: "/voicexml",
    hasKeyInQuery: true,
    hint: "The application's start address.",
  },
  {
    name: "FreeSWITCH, jambonz or Vonage",
    path: "/stream",
    isWebSocket: true,
    hasKeyInQuery: true,
    hint: "Takes live audio.",
  },
  {
    name: "Genesys Cloud",
    path: "",
    isWebSocket: true,
    hint: "The Audio Connector's base URI. Its connector ID is genesys, and its API key is the key.",
  },
  {
    name: "Asterisk",
    path: "",
    hint: "The value of CALLROUTER in the example dialplan, which also takes the key.",
  },
  {
    name: "Your own phone menu (HTTP)",
    path: "/calls",
    hint: "POST a recording or text here, with the key as a bearer token.",
  },
];

function renderEndpointUrls(router, key) {
  return PLATFORMS.map(({ name, path, isWebSocket, hasKeyInQuery, hint }) => {
    const url = new URL(`v1/routers/${router.name}${path}`, document.baseURI);
    if (isWebSocket) url.protocol = url.protocol.replace("http", "ws");
    if (hasKeyInQuery) url.searchParams.set("key", key);
    return createCopyField(name, url.href, hint);
  });
}

function showKey(router, { key, role }) {
  const usageFields =
    role === "ivr"
      ? renderEndpointUrls(router, key)
      : createCopyField("Sign-in link", new URL(`#key=${key}`, document.baseURI).href);
  return openDialog({
    title: "Your new key",
    body: [
      renderWarning("Copy it now. It is not shown again."),
      createCopyField("Key", key),
      usageFields,
    ],
    confirm: "Done",
    cancel: null,
  });
}

async function renderKeysCard(router) {
  const list = h("div");
  async function loadKeys() {
    const keys = (await serviceApi.get("/keys")).keys.filter((key) =>
      [null, router.name].includes(key.router),
    );
    const emptyMessage = h(
      "p.hint",
      "No keys have been made here. Those that the service was started with are not listed.",
    );
    setChildren(
      list,
      keys.length
        ? renderTable(["Name", "May", "Router", "Made", "Change"], keys.map(renderRow))
        : emptyMessage,
    );
  }
  /** Opens a dialog with `dialogOptions`, then shows the key that `requestKey` resolves to. */
  async function issueKey(dialogOptions, requestKey) {
    const newKey = await openDialog({ ...dialogOptions, submit: requestKey });
    if (newKey) await Promise.all([showKey(router, newKey), loadKeys()]);
  }
  function renderRow({ id, label, role, router: scopedRouterName, created, expires }) {
    const name = label || id;
    const rotateKey = () =>
      issueKey(
        {
          title: `Replace ${name}?`,
          body: h("p", "You get a new key. The old one works for one more hour."),
          confirm: "Replace",
        },
        () => serviceApi.post(`/keys/${id}/rotate`),
      );
    const revokeKey = () =>
      openDialog({
        title: `Revoke ${name}?`,
        body: h("p", "Whoever uses this key is shut out at once."),
        confirm: "Revoke",
        danger: true,
        submit: async () => {
          await serviceApi.delete(`/keys/${id}`);
          showToast(`Revoked ${name}.`);
          await loadKeys();
        },
      });
    const actions = h(
      ".row.actions",
      createButton(".small.quiet", "Replace", rotateKey),
      createButton(".small.quiet.risky", "Revoke", revokeKey),
    );
    return [
      h("div", name, expires && h("p.hint", `Ends ${formatDateTime(expires)}`)),
      ROLE_LABELS[role],
      scopedRouterName ?? "All",
      formatDateTime(created),
      actions,
    ];
  }
  function createKey() {
    const label = h("input", { name: "label", required: true, maxlength: 500 });
    const role = createSelect(Object.entries(ROLE_LABELS), "ivr");
    const body = [
      renderField("Name", label, "Who or what will use it. History shows changes under this name."),
      renderField("It may", role, `Only on the router ${router.name}.`),
    ];
    return issueKey({ title: "New key", body, confirm: "Create key" }, () =>
      serviceApi.post("/keys", { label: label.value, role: role.value, router: router.name }),
    );
  }
  await loadKeys();
  return renderCard(
    null,
    h(
      ".row.between",
      h("h2", "Keys"),
      createButton("", [createIcon("plus"), "New key"], createKey),
    ),
    list,
  );
}

/**
 * Resolves to the Phone lines page content for `router`. `serviceInfo` tells whether the key may
 * manage keys.
 */
export async function renderPhoneLinesPage({ serviceInfo, router }) {
  const isLocalhost = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  return [
    renderHeading(
      "Phone lines",
      "Give an address and a key to whoever sets up your telephone platform.",
    ),
    !router.fallback &&
      renderWarning(
        "Before it goes on a phone line, this router needs a fallback for callers who cannot be routed. ",
        h("a", { href: buildHash(router.name, "settings") }, "Set one in Settings"),
        ".",
      ),
    renderConfigWarnings(router),
    session.canEdit && serviceInfo.router === null && (await renderKeysCard(router)),
    renderCard(
      "Addresses",
      isLocalhost &&
        renderWarning(
          "These work only on this computer. Open the console at the service's public address to get ones that a carrier can reach.",
        ),
      h("p.hint", "KEY stands for a key that may place calls."),
      renderEndpointUrls(router, "KEY"),
      h("p.hint", "For screen pops, whoever runs the service can start it with --webhook-url."),
      h("p", h("a", { href: "docs" }, "API reference for programmers")),
    ),
  ];
}
