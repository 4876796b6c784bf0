"""Messages and progress bars. Names from users and from files are shown as text, never as terminal codes."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn


class _LossyFile(io.FileIO):
    """A file that drops what it cannot write, as to a full disk or a closed pipe."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or len(data)
        return len(data)


def guard_streams() -> None:
    """Keep a full or closed standard output or error from ending the process. A command calls this first."""
    # A closed descriptor would be reused for the next file that is opened, and messages would go into that file.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = getattr(sys, name)
        is_windows_console = os.name == "nt" and os.isatty(descriptor)  # it takes text, not bytes
        if stream is getattr(sys, f"__{name}__") and not is_windows_console:
            file = io.BufferedWriter(_LossyFile(descriptor, "w", closefd=False))
            encoding = stream.encoding if stream else "utf-8"
            setattr(sys, name, io.TextIOWrapper(file, encoding, "backslashreplace", line_buffering=True))


def say(message: str, *, error: bool = False) -> None:
    """Print a message with its control characters escaped. If it cannot be written, the work goes on without it."""
    shown = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in message)
    stream = sys.stderr if error else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    if stream is not None:
        with suppress(OSError, ValueError):  # a closed Python file raises ValueError
            print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say_line(message: str, *, error: bool = False) -> None:
    """Print a message that holds names or other text from outside, which must not be able to start a line."""
    say(one_line(message), error=error)


def one_line(text: str) -> str:
    """Return text as one line. A break after punctuation, as in posable's messages, is a space; others are shown."""
    return re.sub(r"(?<=[.,:)])\n", " ", text).replace("\n", r"\n")


@contextmanager
def progress_bar(title: str, total: float | None, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Draw a progress bar on standard error, if that is a terminal. Yields a function that advances the bar."""
    if not _is_terminal(sys.stderr):
        yield lambda amount: None
        return
    columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=_is_terminal(sys.stdout),
        speed_estimate_period=300,  # a step of a large model can take a CPU minutes
    ) as progress:
        task = progress.add_task(title, total=total, completed=done)  # type: ignore[arg-type]
        yield lambda amount: progress.advance(task, amount)


def _is_terminal(stream: Any) -> bool:
    return stream is not None and not stream.closed and stream.isatty()
