// Field definitions of a destination, shared by forms and the history page.

import {
  createCheckboxInput,
  createLinesInput,
  createSentenceInput,
  defineNameInput,
  defineSelectInput,
  defineTextInput,
} from "../../ui/inputs.js";
import { SCHEDULE_FIELDS } from "../settings/fields.js";
import { createCollectInput } from "./collect.js";

const isTransfer = ({ outcome = "transfer" }) => outcome === "transfer";

export const DESTINATION_FIELDS = {
  name: {
    label: "Name",
    input: defineTextInput({ required: true, maxlength: 200, pattern: "(?!\\s*\\.{0,2}\\s*$).*" }),
    hint: "What you and your phone system call it.",
  },
  prompt: {
    label: "Spoken prompt",
    input: defineTextInput({ emptyValue: "" }),
    hint: "What callers hear, such as “a lost card”. If empty, the name.",
  },
  outcome: {
    label: "What happens to the call",
    input: defineSelectInput([
      ["transfer", "Transfer it"],
      ["hang_up", "Say a message and hang up"],
      ["ask_again", "Say a message and ask “anything else?”"],
      ["router", "Go on in another router"],
      ["return", "Return to the phone system's own flow"],
    ]),
  },
  target: {
    label: "Transfer to",
    input: defineTextInput(),
    hint: "Such as +15550100, sip:cards@example.com or queue:cards.",
    isVisible: isTransfer,
  },
  next_router: {
    label: "Next router",
    input: defineNameInput("routers", "Choose one"),
    hint: "A sub-menu, or a line in another language.",
    isVisible: ({ outcome }) => outcome === "router",
  },
  message: {
    label: "Message",
    input: createSentenceInput,
    hint: "Said to the caller first. A transfer needs none.",
  },
  collect: { label: "Numbers to ask for", input: createCollectInput },
  overflow: {
    label: "Overflow",
    input: defineTextInput(),
    hint: "Tried when the first number is busy or does not answer.",
    isVisible: isTransfer,
  },
  key: {
    label: "Key",
    input: defineSelectInput([["", "None"], ...[..."123456789"].map((key) => [key, key])]),
    hint: "Its place in the keypad menu, for callers who cannot be heard or would rather press.",
  },
  ...SCHEDULE_FIELDS,
  alternative: {
    label: "Alternative",
    input: defineNameInput("destinations", "The router's usual one"),
    hint: "Takes its callers while it is closed or paused.",
  },
  priority: {
    label: "Priority",
    input: createCheckboxInput,
    hint: "For urgent calls: asked whenever it is plausible, and never weakened by callers. This is no emergency service.",
  },
  phrases: {
    label: "Pinned phrases",
    input: createLinesInput,
    hint: "One on each line. A caller who says one exactly is given this destination.",
  },
};

/**
 * Returns a short description of a destination's `outcome`, using its `target` or `next_router`.
 */
export const describeOutcome = ({ outcome, target, next_router }) =>
  ({
    transfer: target,
    hang_up: "A message, then the end",
    ask_again: "A message, then “anything else?”",
    router: `Router ${next_router}`,
    return: "Back to the phone system",
  })[outcome];
