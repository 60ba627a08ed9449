// Field definitions of router settings, shared by forms and the history page.

import { h } from "../../ui/dom.js";
import {
  createCheckboxInput,
  createTermsInput,
  defineNameInput,
  defineNumberInput,
  definePercentInput,
  defineSelectInput,
  defineTextInput,
} from "../../ui/inputs.js";

const FULLY_SUPPORTED_LANGUAGES = "en es fr de";
const OTHER_LANGUAGES =
  "ar bg ca cs da el fa fi he hi hr hu id it ja ko lt ms nl no pl pt ro ru sk sv th tr uk ur vi zh";

const languageNames = new Intl.DisplayNames("en", { type: "language" });
const buildLanguageOptions = (codes) =>
  codes.split(" ").map((code) => [code, languageNames.of(code)]);
const compareByLabel = ([, a], [, b]) => a.localeCompare(b);

function createTimeZoneInput(value, choices) {
  if (!document.getElementById("time-zones")) {
    const zones = Intl.supportedValuesOf("timeZone").map((timeZone) =>
      h("option", { value: timeZone }),
    );
    document.body.append(h("datalist", { id: "time-zones" }, zones));
  }
  return defineTextInput({ list: "time-zones", placeholder: choices.timeZone })(value);
}

/** Fields shared by routers and destinations. */
export const SCHEDULE_FIELDS = {
  hours: {
    label: "Opening hours",
    input: defineTextInput(),
    hint: "Such as “Mon-Fri 09:00-17:00; Sat 9am-12pm; Dec 24 closed”.",
  },
  time_zone: { label: "Time zone", input: createTimeZoneInput, hint: "Such as Europe/London." },
  holidays: {
    label: "Public holidays",
    input: defineTextInput(),
    hint: "Closed on those of a country or region, such as US, DE-BY or GB-ENG.",
  },
};

export const ROUTER_FIELDS = {
  fallback: {
    label: "Fallback",
    input: defineTextInput(),
    hint: "Where callers go when they cannot be routed, such as +15550100. A phone line needs one.",
  },
  language: {
    label: "Callers' language",
    input: defineSelectInput([
      ...buildLanguageOptions(FULLY_SUPPORTED_LANGUAGES),
      ...buildLanguageOptions(OTHER_LANGUAGES).sort(compareByLabel),
    ]),
    hint: "English, Spanish, French and German work fully. A language's first use takes a minute.",
  },
  k: {
    label: "Most options offered",
    input: defineNumberInput(1, 1000),
    hint: "A caller hears only the plausible ones, and never more than this (k).",
  },
  precision: {
    label: "Automatic routing (%)",
    input: definePercentInput(50, "Off: always ask"),
    hint: "Skip the question for calls that the router gets right at least this often, such as 95.",
  },
  ...SCHEDULE_FIELDS,
  after_hours: {
    label: "After hours",
    input: defineNameInput("destinations", "The fallback"),
    hint: "Takes the callers of a closed destination that has no open alternative.",
  },
  frozen: {
    label: "Freeze learning",
    input: createCheckboxInput,
    hint: "Calls teach nothing. Your corrections count once you unfreeze it. Examples still teach.",
  },
  shadow: {
    label: "Shadow mode",
    input: createCheckboxInput,
    hint: "The router only ranks calls, and sends phone callers to the fallback. Overview says how it would have done.",
  },
  terms: { label: "Terms", input: createTermsInput },
  fixed_k: {
    label: "Always offer the most options",
    input: createCheckboxInput,
    hint: "Implausible ones too. Questions take longer.",
  },
  rejection_rate: {
    label: "Calls to reject (%)",
    input: definePercentInput(0, "Only off-topic calls"),
    hint: "Reject this fixed share of calls, the least sure ones. Usually left empty.",
  },
  use_names: {
    label: "Learn from names",
    input: createCheckboxInput,
    hint: "Destinations' names and prompts count as examples, unless they are codes.",
  },
  algorithm: {
    label: "Learning method",
    input: defineSelectInput([
      ["default", "Standard (recommended)"],
      ["additive", "Additive"],
      ["modified_additive", "Modified additive"],
      ["multiplicative", "Multiplicative"],
      ["modified_multiplicative", "Modified multiplicative"],
    ]),
    hint: "The standard algorithm learns fastest. A switch learns again from what is on record.",
  },
  encoder: {
    label: "Sentence encoder",
    input: defineTextInput(),
    hint: "Empty it to get the one that suits the language.",
  },
  vocabulary: {
    label: "Vocabulary",
    input: defineSelectInput([
      ["adaptive", "This router's own words"],
      ["generic", "General vocabulary"],
    ]),
    hint: "Listening for the words of your examples and calls is faster and mishears less.",
  },
  channel: {
    label: "Stereo recordings",
    input: defineSelectInput([
      ["auto", "Find the caller"],
      ["left", "Left"],
      ["right", "Right"],
      ["mix", "Both"],
    ]),
    hint: "Which side holds the caller's voice.",
  },
  retention_days: {
    label: "Days to keep a call's words",
    input: defineNumberInput(0, 3650, "any"),
    hint: "After this the words are deleted. What they taught stays.",
  },
  retained_calls: {
    label: "Most calls to keep",
    input: defineNumberInput(10, 200_000),
    hint: "Beyond this number, the oldest calls' words are deleted.",
  },
  answer_hours: {
    label: "Hours to wait for a choice",
    input: defineNumberInput(0, 720, "any"),
    hint: "A call that gets no choice in this time is deleted.",
  },
  keep_audio_days: {
    label: "Days to keep audio for review",
    input: defineNumberInput(0, 14, "any"),
    hint: "At 0 none is kept. Calls with card or account numbers never are.",
  },
};
