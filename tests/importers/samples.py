"""Small sample files in each import format."""

import io
import json
import zipfile

import openpyxl

PAIRS = [("I lost my card, help", "cards"), ("it\u2019s the café bill", "billing")]
TABLE = 'text,destination\n"I lost my card, help",cards\nit\u2019s the café bill,billing\n'
RASA = """\
version: "3.1"
nlu:
- intent: yes
  examples: |
    - send [ten](amount) to [Ann]{"entity": "payee"}
    - fly to [Rome][{"entity": "city"}, {"entity": "goal"}] [soon]
- synonym: savings
  examples: |
    - pink pig
- intent: faq/hours
  examples:
  - text: |
      when are you open
    metadata: {sentiment: neutral}
"""


def get_labelled_texts(result):
    return [(row.text, row.destination) for row in result.rows]


def build_zip(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            is_raw = isinstance(content, str | bytes)
            archive.writestr(name, content if is_raw else json.dumps(content))
    return data.getvalue()


def build_workbook(merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "old" else "visible"
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def build_training_phrase(*parts):
    return {"data": [{"text": part} for part in parts], "isTemplate": False}


ES_AGENT = {
    "agent.json": {"language": "en"},
    "intents/cards_lost.json": {"name": "cards/lost"},
    "intents/cards_lost_usersays_en.json": [build_training_phrase("I lost my ", "card")],
    "intents/cards_lost_usersays_de.json": [build_training_phrase("Karte verloren")],
    "intents/Other.json": {"name": "Other", "fallbackIntent": True},
    "intents/Other_usersays_en.json": [build_training_phrase("sing a song")],
}
