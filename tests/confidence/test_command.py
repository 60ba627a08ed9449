import csv
import itertools

import pytest
from typer.testing import CliRunner

from callrouter.service.cli.confidence import app
from callrouter.service.domain.errors import InvalidInput
from harness.synthesize import synthesize_calls

CITIES = "Boston", "Nairobi", "Kuala Lumpur", "Phoenix"


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write_sentences(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "tree", "split"), *rows])
    return path


def write_call_manifest(output_directory, voice, *texts):
    synthesize_calls([{"text": text} for text in texts], output_directory, [voice])
    return output_directory / "calls.csv"


def test_train_and_evaluate_produce_tables_and_figures(tmp_path, vosk_model, monkeypatch):
    monkeypatch.setenv("CALLROUTER_CACHE", str(tmp_path / "cache"))
    options = "--model", vosk_model, "--workers", 1
    rows = [
        (f"{verb} to {city}", f"[BOOK {verb} to [GOAL [CITY {city}]]]", "train")
        for verb, city in itertools.product(("Fly", "Go"), CITIES)
    ]
    sentences = write_sentences(
        tmp_path / "sentences.csv", [*rows, ("Hello", "[HI Hello]", "test")]
    )
    training = write_call_manifest(
        tmp_path / "a", "rms", "Fly to Boston", "I want to go to Zxylquor on the 3rd"
    )
    test = write_call_manifest(
        tmp_path / "b", "awb", "Go to Phoenix.", "I need 2 seats to Vrumblegax"
    )
    study = tmp_path / "study"

    output = run_command("train", sentences, training, study, "--split", "train", *options)
    assert "7 sentences and 2 other calls" in output

    output = run_command("evaluate", study, test, "--figures", tmp_path / "figures", *options)
    assert "a voice or a sentence with training: 1" in output
    assert output.count("| Posterior |") == 3
    assert "| Posterior + MELM2-ctx5 |" in output
    assert "| Posterior + cTag + cTagArc + pTag + pTagArc |" in output
    assert [path.read_bytes()[:4] for path in (tmp_path / "figures").iterdir()] == [b"\x89PNG"] * 2

    with pytest.raises(InvalidInput, match="Every call"):
        run_command("evaluate", study, training, *options)


def test_command_rejects_invalid_input_before_recognition(tmp_path):
    calls_path = write_call_manifest(tmp_path, "kal16", "hello")
    good = write_sentences(tmp_path / "good.csv", [("a", "[A a]", "")])
    bad = write_sentences(tmp_path / "bad.csv", [("a", "[A a]", ""), ("a b", "[A a [B b", "")])
    for arguments, reason in [
        (
            ("train", bad, calls_path, tmp_path / "study"),
            r"bad.csv, line 3, column 6 .* never closed",
        ),
        (("train", good, calls_path, tmp_path / "study", "--split", "dev"), "No row"),
        (("train", good, calls_path, tmp_path / "missing" / "study"), "no directory"),
        (("evaluate", good, calls_path), "not a confidence model"),
    ]:
        with pytest.raises(InvalidInput, match=reason):
            run_command(*arguments)
