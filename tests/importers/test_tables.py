"""CSV and XLSX importers."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers import ImportOptions, InvalidRowsError, read_path, read_upload
from callrouter.service.importers.cell_format import format_cell
from callrouter.service.importers.directory import read_directory
from callrouter.service.importers.rows import normalize_text, parse_details
from callrouter.service.importers.storage import wrap_bytes
from tests.importers.samples import PAIRS, TABLE, build_workbook, get_labelled_texts


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.replace("\n", "\r\n").encode(),
        TABLE.replace("\n", "\r").encode(),
        (TABLE + ",\n\n").replace("text,", "Our examples,\n\nText ,").encode(),
        (
            "sep=;\nIntent;Notes;Training phrase;\n"
            "cards;;I lost my card, help;\nIntent;Notes;Training phrase;\n"
            " billing ;x;it\u2019s the\u00a0cafe\u0301 bill;\n"
        ).encode(),
        "".join(f"{a}\t{b}\r\n" for a, b in [("text", "label"), *PAIRS]).encode("utf-16"),
    ],
)
def test_csv_import_accepts_common_variants(data):
    assert get_labelled_texts(read_upload("examples.csv", data)) == PAIRS


def test_csv_import_requires_explicit_code_page():
    data = TABLE.encode("cp1252")
    with pytest.raises(InvalidInput, match=r"line 3: .*--encoding"):
        read_upload("a.csv", data)
    assert (
        get_labelled_texts(read_upload("a.csv", data, ImportOptions(encoding="windows-1252")))
        == PAIRS
    )


def test_csv_import_reads_optional_columns():
    data = b"text,destination,Prompt,target,tree,Split\nhi,a,an A,tel:+1,[A hi],dev\n"
    (row,) = read_upload("a.csv", data).rows
    assert (row.details, row.tree) == ({"prompt": "an A", "target": "tel:+1"}, "[A hi]")
    assert row.extra_columns == {"split": "dev"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('text,destination\n"two\nlines",a\nhello,\n', "line 4: there is no destination"),
        ("text,destination\n,a\n", "no examples.*without words.*line 2"),
        ("text,destination\nhi,a\nsend 10,000 dollars,a\n", "line 3: there are more values"),
        ("text,destination,target\nhi,a,4.42079E+11\n", "line 2: the target .* spreadsheet"),
        ("text,destination,priority\nhi,a,high\n", "priority is not valid.*rename it"),
        ("text,destination,hours\nhi,a,Mon 9-5\n", "line 2: the hours .* two ways"),
        ("text,destination\nwell, hello,a\n", "line 2: there are more values than columns"),
        ('text,destination\n"hello,a\nbye,b\n', "line 2: a quote is not closed"),
        ("text,destination\nhello,#N/A\n", "line 2: the destination is the spreadsheet error"),
        ("text,destination,target\na,x,1\nb,x,2\n", "line 3: 'x' has another target at .*line 2"),
        ("text,label,category\na,b,c\n", "'label' and 'category' could each be the destination"),
        ("text,destination\nhello,..\n", "line 2: the destination is not valid"),
        ("hello,a\n", "needs a header row"),
        ("text,destination\n", "has no examples"),
        ("text,destination\n" + "a,\n" * 25, "And 15 more"),
    ],
)
def test_csv_import_reports_invalid_row(table, message):
    with pytest.raises(InvalidInput, match=message):
        read_upload("a.csv", table.encode())


@pytest.mark.parametrize(
    "table",
    [
        "text, destination\nhi, a\nho, a\n",
        "text,destination\nhi, a\nho, a\n",
        "text,label\nhi,a\nho, a",
    ],
)
def test_csv_import_accepts_space_before_destination(table):
    assert get_labelled_texts(read_upload("a.csv", table.encode())) == [("hi", "a"), ("ho", "a")]


def test_csv_import_normalizes_destination_spellings():
    def import_names(*spellings, known=()):
        table = "text,destination\n" + "".join(f"hi,{name}\n" for name in spellings)
        result = read_upload("a.csv", table.encode(), ImportOptions(destinations=frozenset(known)))
        return [row.destination for row in result.rows]

    assert import_names("Lost card", "lost_card", "lost_card", "C#", "C++") == [
        *["lost_card"] * 3,
        "C#",
        "C++",
    ]
    assert import_names("EMERGENCY", "emergency.", known=["emergency"]) == ["emergency"] * 2
    assert import_names("IT", "it", known=["IT", "it"]) == ["IT", "it"]
    with pytest.raises(InvalidRowsError, match="line 2: 'It' could be 'IT' or 'it'"):
        import_names("It", known=["IT", "it"])


def test_csv_import_skips_wordless_rows_and_keeps_details():
    result = read_upload("a.csv", b"text,destination,target\n:),a,100\nhello,a,\n")
    assert [(row.text, row.details) for row in result.rows] == [("hello", {"target": "100"})]
    assert "a.csv, line 2" in result.notes[0]


def test_xlsx_import_applies_libreoffice_number_formats():
    """Its targets are numbers under phone formats, and formulas."""
    result = read_path(Path(__file__).with_name("libreoffice.xlsx"))
    assert [(row.destination, row.details["target"]) for row in result.rows] == [
        ("london", "02079460000"),
        ("plus", "+15550100"),
        ("quoted plus", "+15550101"),
        ("american", "(202) 555-0102"),
        ("short american", "555-0103"),
        ("french", "01 99 00 01 04"),
        ("long", "442079460005"),
        ("joined", "tel:+15550106"),
        ("sum", "0107"),
    ]


@pytest.mark.parametrize(
    ("number_format", "expected"),
    [('"0"General', "02079460000"), ("+General", "+2079460000"), ("General", "2079460000")],
)
def test_format_cell_keeps_prefix_of_general_format(number_format, expected):
    assert format_cell(2079460000.0, number_format) == expected


def test_csv_import_reads_integers_saved_as_floats():
    table = b"text,destination,target,key,priority\nhi,a,12025550143.0,1.0,1.0\n"
    details = parse_details(read_upload("a.csv", table).rows[0])
    assert (details.target, details.key, details.priority) == ("12025550143", "1", True)


def test_xlsx_import_rejects_uncomputed_formula():
    with pytest.raises(InvalidInput, match="formula in C2"):
        read_upload(
            "a.xlsx", build_workbook(a=[("text", "destination", "target"), ("hi", "a", "=1+1")])
        )


def test_xlsx_import_handles_notes_numbers_and_merged_cells():
    table = [[], [None, "Destination", "Text"], [None, 12.0, "one"], [None, None, "two"]]
    data = build_workbook(
        "B3:B4", notes=[["Read me"]], old=table, new=[*table, [None, "b", "three"]]
    )
    result = read_upload("a.xlsx", data)
    assert get_labelled_texts(result) == [("one", "12"), ("two", "12"), ("three", "b")]
    assert result.rows[1].source_location == "a.xlsx, sheet 'new', row 4"
    assert len(result.notes) == 2
    with pytest.raises(InvalidRowsError, match="row 4: there is no destination"):
        read_upload("a.xlsx", build_workbook(new=table))


cells = st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=30).map("x{}".format)


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@settings(max_examples=200)
def test_csv_import_round_trips_any_text(rows, separator, encoding):
    table = io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("text", "destination"), *rows])
    result = read_upload("a.csv", table.getvalue().encode(encoding))
    assert get_labelled_texts(result) == [
        (normalize_text(text), normalize_text(name)) for text, name in rows
    ]


def test_directory_adds_surname_unless_the_name_has_it_as_a_word():
    table = b"name,surname,target\nWilliam,Li,1\nMary Snow,SNOW,2\nAnn Lee,,3\n"
    entries, _ = read_directory(wrap_bytes("staff.csv", table))
    assert [entry.name for entry in entries] == ["William Li", "Mary Snow", "Ann Lee"]
