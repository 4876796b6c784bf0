"""The `posable convert` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Credit, License, Overwrite, check_model_out
from posable.core.terminal import say_line


def convert(
    model: Annotated[str, Argument(help=MODEL_HELP, show_default=False)],
    out: Annotated[Path, Option(help="The file to write: NAME.safetensors, or NAME.pt.", show_default=False)],
    license: License = None,
    credit: Credit = None,
    overwrite: Overwrite = False,
) -> None:
    """Rewrite a model in posable's format or, as NAME.pt, a StyleGAN2 in rosinality's, which most other tools read."""
    from posable.core.model_file import write_model
    from posable.exporters.rosinality import export_rosinality
    from posable.loading import load, load_aux_networks, locate

    source = locate(model)
    check_model_out(out, source, overwrite=overwrite, also=(".pt",))
    loaded = load(source, device="cpu", precision="float32")
    loaded = replace(loaded, card=loaded.card.with_terms(license, credit))
    if out.suffix.lower() == ".pt":
        sizes = export_rosinality(loaded, out)
        say_line(f"wrote {out}, for Generator({', '.join(f'{name}={each}' for name, each in sizes._asdict().items())})")
    else:
        write_model(out, loaded, load_aux_networks(source))
        say_line(f"wrote {out}")
