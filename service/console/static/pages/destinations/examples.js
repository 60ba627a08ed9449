// A destination's training data: operator examples and labelled calls.

import { getDestinationPath, session, showIfEditable } from "../../io/api.js";
import { createButton } from "../../ui/buttons.js";
import { h } from "../../ui/dom.js";
import { formatCount, formatDateTime, quoteText } from "../../ui/format.js";
import { createForm } from "../../ui/forms.js";
import { createExampleInput } from "../../ui/speech.js";
import { createPaginatedList, renderCard } from "../../ui/widgets.js";
import { correctTranscript, renderCallActions } from "../calls/corrections.js";
import { rethrowAsMissingDestination } from "./notices.js";

const renderEntry = (transcript, origin, actions) =>
  h("li", h(".grow", h("p", transcript), h("p.hint", origin)), actions);

/** Resolves to a paginated list of the response field `${noun}s` at `path`. */
const createResourceList = (api, path, noun, emptyMessage, renderItem) =>
  createPaginatedList(async (page, reload) => {
    const { total, [`${noun}s`]: items } = await api.get(path, page);
    const entries = items.map((item) => renderItem(item, reload));
    const content = total
      ? [h("p.hint", formatCount(total, noun)), h("ul.entries", entries)]
      : h("p.hint", emptyMessage);
    return { content, total };
  });

/** Resolves to the card that lists and adds examples of the destination `name`, using `context`. */
export async function renderExamplesCard(context, name) {
  const { api, announceChange } = context;
  const path = `${getDestinationPath(name)}/examples`;
  const renderItem = ({ example_id, transcript, spoken: isAudio, time }, reload) => {
    const handleRemove = async () => {
      const removed = await api.delete(`/examples/${example_id}`, { final: false });
      announceChange(removed, `Removed and unlearned ${quoteText(transcript)}.`, reload);
      await reload();
    };
    const handleCorrect = () =>
      correctTranscript(context, `/examples/${example_id}`, transcript, reload);
    const actions = h(
      ".row.actions",
      createButton(".small.quiet", "Correct words", handleCorrect),
      createButton(".small.quiet", "Remove", handleRemove, `Remove ${quoteText(transcript)}`),
    );
    return renderEntry(
      transcript,
      `${isAudio ? "Spoken" : "Typed"} · ${formatDateTime(time)}`,
      showIfEditable(actions),
    );
  };
  const emptyMessage = "No examples yet. A few, each in different words, help the router start.";
  const list = await createResourceList(api, path, "example", emptyMessage, renderItem);
  if (!session.canEdit) return renderCard("Examples", list);

  const placeholder = "What might a caller say?";
  const exampleInput = createExampleInput(api, { "aria-label": "New example", placeholder }, true);
  const handleAdd = async () => {
    const added = await exampleInput
      .post(path, { destination: "existing" })
      .catch(rethrowAsMissingDestination(name));
    announceChange(added, `Learned ${quoteText(added.transcript)}.`, list.reload);
    await Promise.all([exampleInput.advance(), list.reload()]);
  };
  const dropZone = renderCard("Examples");
  const inputRow = h(".row.entry", exampleInput.textInput, h("button.primary", "Add"));
  dropZone.append(
    createForm(
      ".stack",
      handleAdd,
      inputRow,
      h(".stack.tight", exampleInput.createButtons(dropZone)),
    ),
    list,
  );
  return dropZone;
}

/** Resolves to the card of calls labelled with the destination `name`, using `context`. */
export async function renderTrainingCallsCard(context, name) {
  const renderItem = (call, reload) => {
    const labelSource = call.outcome === "chosen" ? "Chosen by the caller" : "Given to it";
    const origin = [labelSource, call.test && " · Test call", ` · ${formatDateTime(call.time)}`];
    return renderEntry(call.transcript, origin, renderCallActions(context, call, reload));
  };
  const path = `${getDestinationPath(name)}/calls`;
  const list = await createResourceList(
    context.api,
    path,
    "call",
    "None is on record.",
    renderItem,
  );
  return renderCard("Calls that taught it", list);
}
