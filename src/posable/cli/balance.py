"""The `posable balance` command."""

from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Device, ModelOut, Overwrite, check_model_out
from posable.core.errors import PosableError
from posable.core.terminal import say_line

_MOST_STRENGTH = 1000
_MOST_SPREAD = 2


def balance(
    model: Annotated[str, Argument(help=f"{MODEL_HELP} It is only read.", show_default=False)],
    out: ModelOut,
    strength: Annotated[float, Option(help="How much rarer poses get that change the colours.")] = 20,
    spread: Annotated[float, Option(help="How many times as far random poses move things.")] = 1,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Make an LC-GAN's random poses keep the colours better. Its sessions, transformer and encoder still fit."""
    if not 0 <= strength <= _MOST_STRENGTH:
        raise PosableError(f"--strength must be from 0 to {_MOST_STRENGTH}, not {strength:g}.")
    if not 1 / _MOST_SPREAD <= spread <= _MOST_SPREAD:
        raise PosableError(f"--spread must be from {1 / _MOST_SPREAD:g} to {_MOST_SPREAD}, not {spread:g}.")

    from posable.core.model_file import write_model
    from posable.loading import load, load_aux_networks, locate
    from posable.training.balancing import balanced
    from posable.training.callbacks.dispatch import listening
    from posable.training.callbacks.progress import TerminalProgress

    source = locate(model)
    check_model_out(out, source, overwrite=overwrite)
    loaded = load(source, device=device, precision="float32")
    with listening([TerminalProgress()]):
        result = balanced(loaded, strength, spread)
    check_model_out(out, source, overwrite=overwrite)  # a file may have appeared there meanwhile
    write_model(out, result, load_aux_networks(source))
    say_line(f"wrote {out}")
