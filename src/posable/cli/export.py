"""The `posable export` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from posable.cli.arguments import Device, ModelSource, Overwrite
from posable.core.terminal import say_line


def export(
    out: Annotated[Path, Option(help="The file to write, such as cats.onnx.", show_default=False)],
    model: ModelSource = None,
    sliders: Annotated[
        str | None, Option(help="The sliders to include: pose, own, sefa or latentclr. By default the editor's.")
    ] = None,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Write a model as an ONNX file, with its licence, credit and sliders."""
    from posable.core.files import work_folder
    from posable.edit.session.kept_sliders import KeptSliders
    from posable.exporters.onnx import check_onnx_output, export_onnx
    from posable.loading import load
    from posable.pose.sliders import check_source, extended, slider_bank, titled
    from posable.web.work_folder import WorkFolder

    loaded = load(model, device=device)
    check_onnx_output(loaded, out.expanduser(), overwrite=overwrite)
    bank = slider_bank(loaded.generator, check_source(sliders, loaded.generator))
    bank = extended(bank, KeptSliders(work_folder(), loaded.generator).read())
    titles = loaded.card.slider_titles | WorkFolder(work_folder()).with_slider_titles(loaded, {})
    export_onnx(loaded, out, sliders=titled(bank, titles), overwrite=overwrite)
    say_line(f"wrote {out}")
