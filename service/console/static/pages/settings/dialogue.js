// Dialogue settings, generated from the OpenAPI schema.

import { formatIdentifier } from "../../ui/format.js";
import {
  createCheckboxInput,
  createLinesInput,
  createSentenceInput,
  defineNumberInput,
  defineOptionalIntegerInput,
  defineSelectInput,
  defineTextInput,
} from "../../ui/inputs.js";

const LABELS = {
  hint: "To a vague caller",
  waiting: "To a caller who needs a moment",
  confirm: "A single option",
  confirm_by_key: "A single option, keys only",
  either: "Two or three options",
  option: "Each option",
  option_by_key: "Each option, keys only",
  menu: "Before the keypad menu",
  menu_end: "After the keypad menu",
  to_fallback: "Going to the fallback",
  closed_fallback: "Going to the fallback, out of hours",
  emergency: "A threat to life",
  still_transfer: "After an announcement",
  collect: "Asking for a number",
  collect_by_key: "How to key a number",
  read_back: "Reading a number back",
  number_in_request: "A number already given",
  is_that_right: "After reading a number back",
  yes_or_no_by_key: "Keys for yes and no",
  confirm_person: "A single person",
  either_person: "Two or three people",
  person_in: "A person with a department",
  ask_full_name: "Too many people fit a name",
  extension: "An extension",
  ask_extension: "Asking for an extension",
  closed: "A closed destination",
  paused: "A paused destination",
  instead: "Going to an alternative",
  overflow: "Going to an overflow",
  whisper: "Whisper to the agent",
  yes_words: "Words for yes",
  no_words: "Words for no",
  person_words: "Words for a person",
  wait_seconds: "Seconds to wait for speech",
  end_ms: "Closing pause",
  ring_seconds: "Seconds to ring",
  hold_seconds: "Seconds on hold",
  locale: "Platform's locale",
  twilio_caller_id: "Twilio caller ID",
  voicexml_transfer: "VoiceXML transfer",
};

/** Returns the display label of the dialogue setting `name`. */
export const getDialogueLabel = (name) => LABELS[name] ?? formatIdentifier(name);

const isPrompt = (schema) => schema.type === "string" && !schema.enum && !schema.pattern;

function selectInputFactory(schema) {
  if (isPrompt(schema)) return createSentenceInput;
  if (schema.enum) return defineSelectInput(schema.enum.map((value) => [value, value]));
  if (schema.type === "boolean") return createCheckboxInput;
  if (schema.type === "array") return createLinesInput;
  if (schema.type === "integer") return defineNumberInput(schema.minimum, schema.maximum);
  const integer = schema.anyOf?.find(({ type }) => type === "integer");
  if (integer) return defineOptionalIntegerInput(integer.minimum, integer.maximum);
  return defineTextInput({ placeholder: schema.default });
}

/** Resolves to the field definitions of the dialogue settings, keyed by "dialogue.NAME". */
export async function fetchDialogueFields() {
  const { components } = await (await fetch("openapi.json")).json();
  const { properties } = components.schemas.DialogueSettings;
  const entries = Object.entries(properties).map(([name, schema]) => [
    `dialogue.${name}`,
    {
      label: getDialogueLabel(name),
      input: selectInputFactory(schema),
      hint: schema.description,
      isPrompt: isPrompt(schema),
    },
  ]);
  return Object.fromEntries(entries);
}
