"""Prints lines and progress bars. Unlike `terminal`, this module does not import the engine of the claims."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from .text import escape_unprintable


def print_line(*parts: str | Text) -> None:
    """Print the concatenation of `parts`. A str is never interpreted as markup or as a control sequence."""
    line = Text.assemble(*(escape_unprintable(part) if isinstance(part, str) else part for part in parts))
    line.rstrip()
    Console().print(line, soft_wrap=True)


@contextmanager
def show_progress(description: str, total: int, is_enabled: bool = True) -> Iterator[Callable[[], None]]:
    """Show a progress bar if standard error is a terminal, and yield the function that advances it by one step."""
    error_console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns()[:2],
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=error_console,
        transient=True,
        disable=not (is_enabled and error_console.is_terminal),
        redirect_stdout=Console().is_terminal,
    ) as progress:
        task_id = progress.add_task(description, total=total)
        yield lambda: progress.advance(task_id)
