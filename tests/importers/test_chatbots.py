"""Rasa, Dialogflow and Lex importers."""

import json

import pytest

from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers import ImportOptions, InvalidRowsError, read_upload
from tests.importers.samples import (
    ES_AGENT,
    RASA,
    TABLE,
    build_training_phrase,
    build_zip,
    get_labelled_texts,
)


def test_rasa_project_import_reads_only_training_data():
    project = {"data/nlu.yml": RASA, "domain.yml": "intents: [yes]", "actions/names.csv": TABLE}
    project["tests/test_nlu.yml"] = RASA.replace("intent: yes", "intent: held_out")
    result = read_upload(
        "bot.zip", build_zip({f"bot/{name}": text for name, text in project.items()})
    )
    assert {row.destination for row in result.rows} == {"yes", "faq/hours"}
    assert "actions/names.csv" in result.notes[0]
    flat_result = read_upload("bot.zip", build_zip({"nlu.yml": RASA, "prices.csv": "item,price\n"}))
    assert get_labelled_texts(flat_result) == get_labelled_texts(result)


def test_rasa_import_parses_examples_and_reports_errors():
    result = read_upload("nlu.yml", RASA.encode())
    assert get_labelled_texts(result) == [
        ("send ten to Ann", "yes"),
        ("fly to Rome [soon]", "yes"),
        ("when are you open", "faq/hours"),
    ]
    assert result.rows[1].source_location == "nlu.yml, line 6"
    with pytest.raises(InvalidRowsError, match="line 6: an example must start"):
        read_upload("nlu.yml", RASA.replace("- fly", "fly").encode())
    with pytest.raises(InvalidInput, match='"nlu" is given twice'):
        read_upload("nlu.yml", (RASA + RASA).encode())


def test_dialogflow_es_import_selects_language():
    result = read_upload("agent.zip", build_zip(ES_AGENT))
    assert get_labelled_texts(result) == [("I lost my card", "cards/lost")]
    assert len(result.notes) == 2
    german = read_upload("agent.zip", build_zip(ES_AGENT), ImportOptions(language="de"))
    assert get_labelled_texts(german) == [("Karte verloren", "cards/lost")]
    with pytest.raises(InvalidInput, match="none in fr"):
        read_upload("agent.zip", build_zip(ES_AGENT), ImportOptions(language="fr"))


def test_dialogflow_import_reads_cx_and_single_files():
    phrases = {"trainingPhrases": [{"parts": [{"text": "pay "}, {"text": "rent"}]}]}
    intent = {"name": "0f3a", "displayName": "Pay"}
    package = {"intents/p/p.json": intent, "intents/p/trainingPhrases/en.json": phrases}
    for name, data in [
        ("agent.zip", build_zip(package)),
        ("all.json", json.dumps({"intents": [intent | phrases]}).encode()),
        (
            "one.json",
            json.dumps({"name": "Pay", "userSays": [build_training_phrase("pay rent")]}).encode(),
        ),
        ("Pay_usersays_en.json", json.dumps([build_training_phrase("pay rent")]).encode()),
    ]:
        assert get_labelled_texts(read_upload(name, data)) == [("pay rent", "Pay")]


def build_lex_intent(name, *utterances, **fields):
    samples = [{"utterance": text} for text in utterances] or None
    return {"name": name, "parentIntentSignature": None, "sampleUtterances": samples} | fields


@pytest.mark.parametrize("root", ["Bank/BotLocales/", ""])
def test_lex_import_fills_slots_and_skips_built_in_intents(root):
    values = [{"sampleValue": {"value": text}, "synonyms": None} for text in ("gas", "water")]
    files = {
        "en_US/Intents/Pay/Intent": build_lex_intent(
            "Pay", "pay my {Bill} bill", "{Bill} on {Day}"
        ),
        "en_US/Intents/Pay/Slots/Bill/Slot": {"name": "Bill", "slotTypeName": "Utility"},
        "en_US/Intents/Pay/Slots/Day/Slot": {"name": "Day", "slotTypeName": "AMAZON.Date"},
        "en_US/SlotTypes/Utility/SlotType": {"name": "Utility", "slotTypeValues": values},
        "en_US/Intents/Help/Intent": build_lex_intent(
            "Help", "help", parentIntentSignature="AMAZON.HelpIntent"
        ),
        "es_US/Intents/Pay/Intent": build_lex_intent("Pay", "pagar"),
    }
    data = build_zip({f"{root}{name}.json": content for name, content in files.items()})
    result = read_upload("Bank-DRAFT-LexJson.zip", data)
    assert get_labelled_texts(result) == [("pay my gas bill", "Pay"), ("water on", "Pay")]
    assert all(word in " ".join(result.notes) for word in ("es_US", "'Help'", "Day"))
    spanish_result = read_upload("bot.zip", data, ImportOptions(language="es"))
    assert get_labelled_texts(spanish_result) == [("pagar", "Pay")]
