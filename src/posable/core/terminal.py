"""Messages and progress bars. Names from users and from files are shown as text, never as terminal codes."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_quiet = threading.Event()


def keep_quiet() -> None:
    """From now on only errors are shown, because another process speaks for this one."""
    _quiet.set()


def say(message: str, *, error: bool = False) -> None:
    if _quiet.is_set() and not error:
        return
    shown = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in message)
    stream = sys.stderr if error else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def progress_bar(title: str, total: float, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances the bar. It is drawn on standard error, and only on a terminal."""
    console = Console(stderr=True)
    columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=_quiet.is_set() or not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
        speed_estimate_period=300,  # a step of a large model can take a CPU minutes
    ) as progress:
        task = progress.add_task(title, total=total, completed=done)  # type: ignore[arg-type]
        yield lambda amount: progress.advance(task, amount)
