"""The `posable check` command."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from posable.cli.arguments import FIT_HELP, Data, Json, Overwrite
from posable.core.errors import PosableError
from posable.core.files import CHECK_SHEET_NAME
from posable.core.outputs import write_output
from posable.core.terminal import progress_bar, say

_SHEET_PICTURES = 48
_SHEET_COLUMNS = 8


def check(
    data: Data,
    fit: Annotated[Literal["crop", "pad"], typer.Option(help=FIT_HELP)] = "crop",
    resolution: Annotated[int, typer.Option(min=8, max=1024, help="The size of each picture on the sheet.")] = 128,
    sheet: Annotated[
        Path | None, typer.Option(help=f"The PNG file to draw. Default: {CHECK_SHEET_NAME}; none with --json.")
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Say which pictures training would use and which it would skip, and draw what it would see."""
    from posable.core import pictures
    from posable.data.own_pictures import encoded_sheet
    from posable.data.sources import open_source
    from posable.data.survey import Picture, no_pictures, read_squares, survey

    if sheet and sheet.suffix.lower() != ".png":
        raise PosableError(f"--sheet needs a file that ends in .png, which {sheet} does not.")
    if sheet and sheet.exists() and data.resolve() in sheet.resolve().parents and not overwrite:
        raise PosableError(f"{sheet} is among the pictures to check. Give --sheet another file.")
    sheet = sheet or (None if as_json else Path(CHECK_SHEET_NAME))
    with closing(open_source(data)) as source:
        with progress_bar("reading pictures", len(source.names)) as advance:
            found = survey(source, resolution, fit, lambda _: None, lambda: advance(1))
        if as_json:
            say(json.dumps({"images": len(found.usable), "skipped": [each._asdict() for each in found.skipped]}))
        else:
            for skipped in found.skipped:
                say(f"skipped {skipped.reason}")
            say(f"{len(found.usable)} usable, {len(found.skipped)} skipped")
        if not found.usable:
            raise no_pictures(source)
        if sheet:
            shown = min(_SHEET_PICTURES, len(found.usable))
            spread = [found.usable[place * len(found.usable) // shown] for place in range(shown)]
            read = read_squares(source, spread, resolution, fit)
            squares = [outcome.square for outcome in read if isinstance(outcome, Picture)]
            write_output(sheet, encoded_sheet(pictures.sheet(squares, _SHEET_COLUMNS)), overwrite=overwrite)
            say(f"{sheet} shows {shown} of them as training would see them (--fit {fit})", error=as_json)
