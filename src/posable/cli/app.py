"""The `posable` command."""

import atexit
import gc
import sys
import warnings
from itertools import pairwise
from typing import Annotated

import typer

from posable.cli.apply import apply
from posable.cli.balance import balance
from posable.cli.check import check
from posable.cli.convert import convert
from posable.cli.edit import edit
from posable.cli.evaluate import evaluate
from posable.cli.export import export
from posable.cli.info import info
from posable.cli.render import render
from posable.cli.sample import sample
from posable.cli.train import train
from posable.cli.train_encoder import train_encoder
from posable.cli.train_transformer import train_transformer
from posable.core.errors import PosableError, check_text
from posable.core.terminal import guard_streams, say_line
from posable.core.version import posable_version

_FREE_TEXT_OPTIONS = ("--credit", "--host", "--license", "--token")  # others take paths, or one of a few words

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    edit,
    check,
    train,
    train_transformer,
    train_encoder,
    balance,
    sample,
    render,
    apply,
    info,
    convert,
    export,
):
    app.command()(command)
app.add_typer(evaluate, name="eval")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Turn a folder of pictures into a generator that you can pose. With no command, opens the editor."""
    if show_version:
        say_line(f"posable {posable_version()}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        app(["edit"], prog_name="posable", standalone_mode=False)  # parsed, so that its environment variables count


def main() -> None:
    """Run the command line. A user's mistake ends with a plain message and exit code 2."""
    guard_streams()
    atexit.register(gc.freeze)  # or Python takes half a second to collect PyTorch's modules as it exits
    # Pillow warns about large pictures and odd metadata that it reads well.
    warnings.filterwarnings("ignore", module="PIL")
    warnings.showwarning = lambda message, *_: say_line(f"Note: {message}", error=True)
    try:
        _check_texts(sys.argv[1:])
        sys.exit(app(prog_name="posable", standalone_mode=False))
    except PosableError as error:
        say_line(str(error), error=True)
    except OSError as error:
        if error.filename is None:
            raise
        say_line(f"Cannot use {error.filename}: {error.strerror}.", error=True)
    except typer.TyperException as error:
        say_line(error.format_message(), error=True)
        say_line("See posable --help, or posable COMMAND --help.", error=True)
    sys.exit(2)


def _check_texts(arguments: list[str]) -> None:
    """Refuse text that is not UTF-8 before any work is done."""
    for option, text in (*pairwise(arguments), *(each.partition("=")[::2] for each in arguments)):
        if option in _FREE_TEXT_OPTIONS:
            check_text(text, option)
