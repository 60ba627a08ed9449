"""JSON parsing and language selection for chatbot exports."""

import re
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from callrouter.service.domain.errors import InvalidInput
from callrouter.service.importers.rows import ImportOptions, SourceFile
from callrouter.service.importers.storage import read_text

T = TypeVar("T")


def select_languages(languages: set[str], language: str) -> set[str]:
    """Return the variants of `language` in `languages`, or else the only language present."""
    base_language = language.lower().partition("-")[0]
    selected = {each for each in languages if re.split("[-_]", each.lower())[0] == base_language}
    if not selected and len(languages) > 1:
        raise InvalidInput(
            f"The agent has phrases in {', '.join(sorted(languages))}, and none in {language}."
        )
    return selected or languages


def parse_export_file(
    file: SourceFile, adapter: TypeAdapter[T], options: ImportOptions, product: str
) -> T:
    """Return the JSON in `file` validated by `adapter`. Errors name the chatbot `product`."""
    try:
        return adapter.validate_json(read_text(file, options))
    except ValidationError as error:
        first_error = error.errors()[0]
        json_path = "".join(f", {step}" for step in first_error["loc"])
        raise InvalidInput(
            f"{file.name}{json_path}: not a {product} export: {first_error['msg']}."
        ) from error
