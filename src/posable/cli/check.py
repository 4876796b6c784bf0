"""The `posable check` command."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posable.cli.arguments import FIT_HELP, Data, Json, Overwrite
from posable.core.errors import PosableError
from posable.core.files import CHECK_SHEET_NAME
from posable.core.outputs import write_output
from posable.core.terminal import progress_bar, say_line
from posable.training.options import Fit
from posable.training.verdict import small_set_warning

if TYPE_CHECKING:
    from posable.data.sources import Source
    from posable.data.survey import Framing

_SHEET_PICTURES = 48
_SHEET_COLUMNS = 8


def check(
    data: Data,
    fit: Annotated[Fit, typer.Option(help=FIT_HELP)] = "crop",
    resolution: Annotated[
        int, typer.Option(min=8, max=1024, help="The longer side of each picture on the sheet.")
    ] = 128,
    sheet: Annotated[
        Path | None, typer.Option(help=f"The PNG file to draw. Default: {CHECK_SHEET_NAME}; none with --json.")
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Say which pictures training would use and which it would skip, and draw what it would see."""
    from posable.core import pictures
    from posable.data.frames import describe_thinning
    from posable.data.own_pictures import encoded_sheet
    from posable.data.proportions import common_quarters, crop_warning, sample_sizes
    from posable.data.sources import open_source
    from posable.data.survey import Picture, describe_skipped, no_pictures, read_fitted, survey

    if sheet and sheet.suffix.lower() != ".png":
        raise PosableError(f"--sheet needs a file that ends in .png, which {sheet} does not.")
    if sheet and sheet.exists() and data.resolve() in sheet.resolve().parents and not overwrite:
        raise PosableError(f"{sheet} is among the pictures to check. Give --sheet another file.")
    sheet = sheet or (None if as_json else Path(CHECK_SHEET_NAME))
    with closing(open_source(data, progress=progress_bar)) as source:
        sizes = [] if fit == "subject" else sample_sizes(source)
        width, height = (resolution * quarters // 4 for quarters in common_quarters(sizes))
        with progress_bar("reading pictures", len(source.names)) as advance:
            found = survey(source, (width, height), "crop", lambda _: None, lambda: advance(1))
        shown = min(_SHEET_PICTURES, len(found.usable))
        spread = [found.usable[place * len(found.usable) // shown] for place in range(shown)]
        if not as_json:
            for line in describe_skipped(found.skipped):
                say_line(line)
            if source.clips:
                say_line(describe_thinning(source.clips))
            say_line(f"{len(found.usable)} usable, {len(found.skipped)} skipped")
        framing, warning = _framing(source, fit, spread)
        warning = warning or (crop_warning(sizes, (width, height)) if fit == "crop" else None)
        if as_json:
            extras: dict[str, Any] = {"videos": [clip._asdict() for clip in source.clips], "warning": warning}
            facts = {"images": len(found.usable), "skipped": [each._asdict() for each in found.skipped]}
            say_line(json.dumps(facts | {name: value for name, value in extras.items() if value}))
        if not found.usable:
            raise no_pictures(source)
        if sheet:
            read = read_fitted(source, spread, (width, height), framing)
            fitted = [outcome.image for outcome in read if isinstance(outcome, Picture)]
            write_output(sheet, encoded_sheet(pictures.sheet(fitted, _SHEET_COLUMNS)), overwrite=overwrite)
            say_line(f"{sheet} shows {shown} of them as training would see them (--fit {fit})", error=as_json)
        if not as_json:
            for each in filter(None, (small_set_warning(len(found.usable)), warning)):
                say_line(each)


def _framing(source: "Source", fit: Fit, shown: list[int]) -> tuple["Framing", str | None]:
    """Return how the pictures that are shown are framed, and a warning if their subject is small or not found."""
    from posable.subject.sets.sample import quick_sample

    sample = [] if fit == "subject" else quick_sample(source)
    if not shown or (fit != "subject" and not sample):
        return "pad" if fit == "pad" else "crop", None  # without importing torch

    from posable.core.devices import choose_placement
    from posable.perception.resnet import search_features
    from posable.subject.sets.crops import NO_SUBJECT, find_crops, small_subject_warning, subject_coverage

    network = search_features(choose_placement().device)
    if fit == "subject":
        crops = find_crops(source, network, progress_bar, shown)
        return crops, None if crops else NO_SUBJECT
    warning = small_subject_warning(subject_coverage(sample, network, fit))
    advice = "Add --fit subject to crop each picture to it. If those crops look right, train with it."
    return fit, warning and f"{warning}\n{advice}"
