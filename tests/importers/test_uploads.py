"""Directory and zip imports, size limits and corrupt files."""

import io
import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.service.domain.errors import InvalidInput, TooLarge
from callrouter.service.importers import ImportOptions, InvalidRowsError, read_path, read_upload
from callrouter.service.importers.upload_bundle import build_bundle
from tests.importers.samples import (
    ES_AGENT,
    PAIRS,
    RASA,
    TABLE,
    build_training_phrase,
    build_workbook,
    build_zip,
)


def test_import_uses_directory_names_as_destinations(tmp_path):
    files = {"all/cards/1.wav": b"1", "all/bills/may/2.ULAW": b"2", "all/cards/._1.wav": b"x"}
    data = build_zip(files | {"__MACOSX/all/x.wav": b"x", "all/notes.txt": b"x"})
    zipfile.ZipFile(io.BytesIO(data)).extractall(tmp_path)
    for result in read_path(tmp_path), read_path(tmp_path / "all"), read_upload("a.zip", data):
        actual = [(row.destination, row.audio.read()) for row in result.rows]
        assert actual == [("bills", b"2"), ("cards", b"1")]
        assert "notes.txt" in result.notes[0]
    with pytest.raises(InvalidRowsError, match=r"1\.wav: put it in a directory"):
        read_path(tmp_path / "all" / "cards")
    assert len(read_path(tmp_path / "all" / "cards", ImportOptions(required_fields=())).rows) == 1


def test_import_reads_recording_table_and_upload_bundle(tmp_path):
    (tmp_path / "audio").mkdir()
    (tmp_path / "audio" / "1.ulaw").write_bytes(b"sound")
    table = tmp_path / "calls.csv"
    table.write_text("audio,destination,text\naudio\\1.ulaw,cards,hello\n")
    for result in (
        read_path(table),
        read_path(tmp_path),
        read_upload("a.zip", build_bundle(read_path(table).rows)),
    ):
        (row,) = result.rows
        assert (row.audio.read(), row.audio.suffix) == (b"sound", ".ulaw")
        assert row.source_location == "calls.csv, line 2"
    assert read_path(table, ImportOptions(text_only=True)).rows[0].audio is None


def test_upload_cannot_reference_server_file(tmp_path):
    (tmp_path / "1.wav").write_bytes(b"private")
    table = f"audio,destination\n{tmp_path}/1.wav,a\n"
    with pytest.raises(InvalidInput, match="Upload a zip"):
        read_upload("a.csv", table.encode())
    with pytest.raises(InvalidRowsError, match="is missing"):
        read_upload("a.zip", build_zip({"a.csv": table}))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.csv", lambda: b"text,destination\n" + b"a,\n" * 100_001),
        ("a.zip", lambda: build_zip({"a.csv": bytes(33 << 20)})),
        ("a.xlsx", lambda: build_zip({f"{n}.xml": bytes(22 << 20) for n in range(3)})),
        ("a.yml", lambda: b"nlu: " + b"[" * 50 + b"]" * 50),
        ("a.yml", lambda: b"a: &a [x]\nnlu: [" + b"*a," * 100 + b"]"),
    ],
)
def test_upload_enforces_size_limits(name, make):
    with pytest.raises(TooLarge):
        read_upload(name, make())


def test_upload_rejects_bzip2_and_deep_json():
    with pytest.raises(InvalidInput, match="deflate"):
        read_upload("a.zip", build_zip({"a.csv": TABLE}, zipfile.ZIP_BZIP2))
    with pytest.raises(InvalidInput, match="recursion"):
        read_upload("a.json", b"[" * 100_000)


WORKBOOK = zipfile.ZipFile(io.BytesIO(build_workbook(one=[("text", "destination"), *PAIRS])))
SHEET = "xl/worksheets/sheet1.xml"
SAMPLES = {
    "a.csv": (TABLE.encode(), bytes),
    "a.yml": (RASA.encode(), bytes),
    "a.json": (
        json.dumps({"name": "Pay", "userSays": [build_training_phrase("pay")]}).encode(),
        bytes,
    ),
    "a.zip": (build_zip(ES_AGENT), bytes),
    "a.xlsx": (
        WORKBOOK.read(SHEET),
        lambda xml: build_zip(
            {name: WORKBOOK.read(name) for name in WORKBOOK.namelist()} | {SHEET: xml}
        ),
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
@given(st.randoms(use_true_random=True))
@settings(max_examples=80)
def test_corrupt_upload_yields_complete_rows_or_error(name, random):
    sample, wrap = SAMPLES[name]
    data = bytearray(sample)
    for _ in range(random.randint(1, 3)):
        offset = random.randrange(len(data))
        data[offset : offset + random.choice([0, 1, 1, 4])] = [random.choice([*sample, 0, 0xFF])]
    with suppress(InvalidInput, TooLarge):
        rows = read_upload(name, wrap(bytes(data))).rows
        assert rows and all(row.text and row.destination for row in rows)
