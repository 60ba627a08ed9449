"""CSV downloads that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import AsyncIterator, Iterable
from typing import Any

from fastapi.responses import StreamingResponse

CSV_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
CHUNK_SIZE = 64 * 2**10


def build_csv_response(
    filename: str, columns: Iterable[str], rows: AsyncIterator[Iterable[object]]
) -> StreamingResponse:
    """Return `rows` under `columns` as the download `filename`. A list is joined with " | "."""

    async def generate_chunks() -> AsyncIterator[str]:
        buffer = io.StringIO()
        buffer.write("\ufeff")  # Excel needs the BOM for UTF-8
        # Quote every cell, so that ";" does not split one in locales where it is the separator.
        writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
        writer.writerow(columns)
        async for row in rows:
            writer.writerow(map(_format_cell, row))
            if buffer.tell() > CHUNK_SIZE:
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
        yield buffer.getvalue()

    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingResponse(generate_chunks(), headers=headers, media_type="text/csv")


def _format_cell(cell: object) -> str:
    text = " | ".join(cell) if isinstance(cell, list) else "" if cell is None else str(cell)
    # Prevent CSV injection: spreadsheets evaluate cells with these prefixes as formulas.
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
