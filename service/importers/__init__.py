"""Importers of labelled examples and calls: CSV, Excel, Rasa, Dialogflow, Lex and recordings."""

from callrouter.service.importers.reader import read_path, read_upload
from callrouter.service.importers.rows import (
    ImportOptions,
    InvalidRowsError,
    Row,
    RowError,
    SourceFile,
)
from callrouter.service.importers.validation import ImportedRows

__all__ = [
    "ImportOptions",
    "ImportedRows",
    "InvalidRowsError",
    "Row",
    "RowError",
    "SourceFile",
    "read_path",
    "read_upload",
]
