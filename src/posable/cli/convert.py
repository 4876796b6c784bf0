"""The `posable convert` command."""

from dataclasses import replace
from typing import Annotated

from typer import Argument

from posable.cli.arguments import MODEL_HELP, Credit, License, ModelOut, Overwrite, check_model_out
from posable.core.terminal import say_line


def convert(
    model: Annotated[str, Argument(help=MODEL_HELP, show_default=False)],
    out: ModelOut,
    license: License = None,
    credit: Credit = None,
    overwrite: Overwrite = False,
) -> None:
    """Rewrite a model in posable's format, which holds only what posable uses."""
    from posable.core.model_file import write_model
    from posable.loading import load, load_aux_networks, locate

    source = locate(model)
    check_model_out(out, source, overwrite=overwrite)
    loaded = load(source, device="cpu")
    write_model(out, replace(loaded, card=loaded.card.with_terms(license, credit)), load_aux_networks(source))
    say_line(f"wrote {out}")
