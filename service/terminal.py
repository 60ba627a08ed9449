"""Terminal output helpers for the CLI."""

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table


def create_plain_console(stderr: bool = False) -> Console:
    """Return a console with markup disabled, so that user text is printed literally."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def create_table(*titles: str) -> Table:
    """Return a table with the column `titles`. A ">" prefix right-aligns a column."""
    columns = (
        Column(
            title.lstrip(">"), justify="right" if title.startswith(">") else "left", overflow="fold"
        )
        for title in titles
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)


def create_progress_bar() -> Progress:
    """Return a progress bar that writes to stderr, so that stdout can be piped."""
    console = create_plain_console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
