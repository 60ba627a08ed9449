"""The directory: its API, imports, history and archives, and calls that ask for a person."""

import io
import random

import numpy as np
import openpyxl
import pytest
from rapidfuzz.distance import LCSseq

from callrouter.asr.recognition import Hypothesis
from callrouter.service.domain.directory import Directory, Person
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers.directory import read_directory
from callrouter.service.importers.storage import wrap_bytes
from callrouter.service.pipeline.directory.alignment import Query, SequenceIndex
from callrouter.service.pipeline.directory.index import DirectoryIndex
from callrouter.service.pipeline.directory.name_hypotheses import parse_hypotheses, select_people
from harness.routers import BANK_EXAMPLES, RouterClient, assert_success
from harness.speech import synthesize_speech
from tests.commands import run_cli_on_router
from tests.dialogues import FALLBACK, DialogueClient, create_dialogue_router

EXAMPLES = BANK_EXAMPLES | {"snow": ["the street is covered in snow", "send a snow plow"]}
ENTRIES = [
    {"name": "Mary Snow", "extension": "4217", "target": "queue:snow_m", "aliases": ["Molly Snow"]},
    {"name": "Okafor, Chidi", "extension": "4300", "target": "queue:okafor"},
    {"name": "John Smith", "target": "queue:planning", "department": "planning"},
    {"name": "John Smith", "target": "queue:finance", "department": "finance"},
    *({"name": f"{name} Jones", "target": f"queue:{name}"} for name in ("Al", "Bo", "Cy", "Diane")),
]


def put_entries(router, entries, **arguments):
    return router.request("PUT", "/directory", json={"entries": entries}, **arguments)


def list_names(router):
    return [entry["name"] for entry in router.get("/directory")["entries"]]


def run_turns(router, *turns):
    """Return the step after `turns`. A turn of only digits, "*" and "#" is keyed."""
    dialogue = DialogueClient(router)
    for turn in turns:
        if isinstance(turn, str) and not turn.strip("0123456789*#"):
            dialogue._send_turn(digits=turn)
        else:
            dialogue.send_utterance(turn)
    return dialogue.step


@pytest.fixture(scope="module")
def line(server):
    router = create_dialogue_router(server, EXAMPLES)
    assert_success(put_entries(router, ENTRIES))
    yield router
    router.request("DELETE")


@pytest.mark.parametrize(
    ("turns", "expected_target"),
    [
        (["can I speak to Mary Snow", "yes"], "queue:snow_m"),
        (["Molly Snow please", "1"], "queue:snow_m"),
        (["Doctor Snow", "yes"], "queue:snow_m"),
        (["my name is John Smith, can I talk to Chidi Okafor", "yes"], "queue:okafor"),
        (["John Smith in planning", "yes"], "queue:planning"),
        (["can I speak to Jon Smith", "the one in planning"], "queue:planning"),
        (["can I speak to John Smith", "the second one"], "queue:planning"),
        (["Doctor Jones", "Diane Jones", "yes"], "queue:Diane"),
        (["Doctor Snow", "no, Chidi Okafor", "yes"], "queue:okafor"),
        (["could you find Mary Snow for me", "yes"], "queue:snow_m"),
        (["see if Chidi Okafor is at his desk", "yes"], "queue:okafor"),
        (["does Howard Fletcher work here"], FALLBACK),
        (["extension four two one seven", "yes"], "queue:snow_m"),
        (["4217#"], "queue:snow_m"),
        (["4", "217#"], "queue:snow_m"),
        (["0#"], FALLBACK),
        (["4", "4300"], "queue:okafor"),
        (["*", "9999", "4300"], "queue:okafor"),
        (["*", "9999", "9998"], FALLBACK),
        (["Doctor Jones", "Doctor Jones"], FALLBACK),
        (["can I speak to Peter Snow"], FALLBACK),
    ],
)
def test_dialogue_reaches_person(line, turns, expected_target):
    step = run_turns(line, *turns)
    assert step["target"] == expected_target, step["say"]


def test_spoken_name_is_confirmed(line):
    speech = synthesize_speech("can I speak to Chidi Okafor", "rms")
    assert run_turns(line.wait_until_idle(), speech)["say"] == "Do you want Chidi Okafor?"


def test_spoken_question_about_presence_is_a_request(line):
    speech = synthesize_speech("is Diane Jones in today", "rms")
    assert run_turns(line.wait_until_idle(), speech)["say"] == "Do you want Diane Jones?"


@pytest.mark.parametrize(
    ("outputs", "expected_names", "is_request"),
    [
        (["name=0", "name=1"], ["Ann Lee", "Ann Lee", "Bo Lee"], True),
        (["name=0 department=1"], ["Ann Lee"], True),
        (["name=", "name=", "name=", "name=1"], [], True),
        (["introduction name=1"], ["Bo Lee"], False),
        (["name=1 introduction"], ["Bo Lee"], False),
        (["introduction name=0 cue name=1 introduction"], ["Bo Lee"], True),
    ],
)
def test_grammar_outputs_select_people(outputs, expected_names, is_request):
    people = [("Ann Lee", "finance"), ("Ann Lee", "legal"), ("Bo Lee", None)]
    index = DirectoryIndex(Directory([Person(n, None, "1", (), d) for n, d in people]), "en")
    rows = [row for row, form in enumerate(index.forms) if not form.is_surname]
    texts = (output.replace("name=1", f"name={rows[1]}").upper() for output in outputs)
    alternatives = [Hypothesis(tuple(text.split()), 0, -rank) for rank, text in enumerate(texts)]
    hypotheses = list(parse_hypotheses(alternatives))
    assert [person.name for person in select_people(hypotheses, index)] == expected_names
    assert hypotheses[0].is_request == is_request


def test_typed_name_is_matched_by_pronunciation(line):
    step = run_turns(line.wait_until_idle(), "can I speak to Sigh Jones")
    assert step["say"] == "Do you want Cy Jones?"


def test_spoken_unlisted_name_goes_to_fallback(line):
    speech = synthesize_speech("can I speak to Diane Okafor", "rms")
    assert run_turns(line.wait_until_idle(), speech)["target"] == FALLBACK


def test_spoken_introduction_offers_no_namesake(line):
    speech = synthesize_speech("hi it's John Smith", "rms")
    assert "Smith" not in run_turns(line.wait_until_idle(), speech)["say"]


@pytest.mark.parametrize("answer", ["no", "not Mary Snow", "not the one in planning"])
def test_negated_person_is_not_selected(line, answer):
    request = "can I speak to John Smith" if "planning" in answer else "Doctor Snow"
    assert run_turns(line, request, answer)["target"] in (None, FALLBACK)


@pytest.mark.parametrize(
    "text",
    [
        "my name is Mary Snow",
        "this is Mary Snow, I lost my card",
        "Mary Snow speaking",
        "Mary Snow, I want to pay a bill",
        "it's under Mary Snow",
        "you've got Mary Snow",
        "Mary Snow is the name",
        "pay Mary Snow",
        "snow",
        "who is in the directory",
    ],
)
def test_introductions_and_topics_offer_no_person(line, text):
    step = run_turns(line, text)
    assert "Mary" not in step["say"]
    assert step["target"] != "queue:snow_m"


def test_ivr_key_cannot_list_names(line, server):
    for path in "/directory", "/config":
        assert server.ivr.get(line.path + path).status_code == 403
    for turns in ["4217"], ["extension 4217"], ["Doctor Jones"]:
        assert not any(name in str(run_turns(line, *turns)) for name in ("Mary", "Diane"))


def test_failed_transfer_to_person_goes_to_fallback(line):
    dialogue = DialogueClient(line).send_utterance("Doctor Snow").send_utterance("yes")
    assert dialogue.step["briefing"]["destination"] == "Mary Snow"
    assert dialogue.send_no_input().step["target"] == FALLBACK


def test_named_person_without_directory_goes_to_fallback(server):
    router = create_dialogue_router(server, EXAMPLES)
    for text in "can I speak to Mary Snow", "Mr Snow please", "I want to talk to Doctor Snow":
        assert run_turns(router, text)["target"] == FALLBACK, text
    assert (
        run_turns(router, synthesize_speech("Howard Fletcher please", "rms"))["target"] == FALLBACK
    )
    assert run_turns(router, "send a snow plow")["options"][0]["destination"] == "snow"


def test_named_person_in_an_example_is_routed_under_any_title(server):
    router = create_dialogue_router(server, EXAMPLES | {"cardiology": ["I need Doctor Patel"]})
    assert run_turns(router, "Dr. Patel")["options"][0]["destination"] == "cardiology"


def test_directory_is_in_history_archive_and_yaml(router, server):
    assert_success(put_entries(router, ENTRIES[:1]))
    etag = router.request("GET", "/directory").headers["ETag"]
    response = put_entries(router, ENTRIES[:2], headers={"If-Match": etag})
    assert assert_success(response)["changes"][0]["after"] == ["Okafor, Chidi (4300; queue:okafor)"]
    assert put_entries(router, [], headers={"If-Match": etag}).status_code == 412
    archive, document = (router.request("GET", path).content for path in ("/archive", "/config"))
    undo_path = f"/history/{response.headers['History-Entry']}/undo"
    assert_success(router.request("POST", undo_path, json={}))
    assert_success(router.request("PUT", "/config", content="destinations: {}"))
    assert list_names(router) == ["Mary Snow"]
    assert_success(router.request("PUT", "/config", content=document))
    copy = RouterClient(server)
    assert_success(copy.request("PUT", "/archive", content=archive))
    assert list_names(router) == list_names(copy) == ["Mary Snow", "Okafor, Chidi"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"target": "ask Bob"}, "cannot be dialled"), ({"extension": "4217"}, "different targets")],
)
def test_invalid_entry_is_refused(router, change, message):
    response = put_entries(router, [ENTRIES[0], ENTRIES[1] | change])
    assert (response.status_code, message in response.text) == (422, True)


def test_command_imports_and_lists(router, tmp_path):
    path = tmp_path / "staff.csv"
    path.write_text("Staff\n\nFirst name;Surname;Ext;Phone\nMary;Snow;x4217;4217\n")
    assert "+ Mary Snow" in run_cli_on_router(router, "directory", path)
    assert run_cli_on_router(router, "directory").split() == ["Mary", "Snow", "4217", "4217"]


def test_workbook_is_read_and_invalid_row_is_located():
    workbook, data = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Name", "Extension", "Target", "Aliases"])
    workbook.active.append(["Mary Snow", 4217.0, "queue:snow_m", "Molly Snow"])
    workbook.save(data)
    [entry], _ = read_directory(wrap_bytes("staff.xlsx", data.getvalue()))
    assert entry.model_dump(mode="json", exclude_none=True) == ENTRIES[0]
    with pytest.raises(InvalidInput, match="line 3: extension"):
        read_directory(wrap_bytes("staff.csv", b"name,ext,target\nA,1,1\nB,two,2\n"))


def test_estimate_uses_longest_common_subsequence():
    rng = random.Random(0)
    query, *texts = ("".join(rng.choices("abcd", k=rng.randint(1, 32))) for _ in range(200))
    scores = SequenceIndex(texts).estimate_scores(Query(query, range(len(query))))
    expected = [3 * LCSseq.similarity(query, text) - len(text) for text in texts]
    assert np.array_equal(scores, expected)
