"""The `posable eval` commands, which run the papers' experiments and present their reports."""

import itertools
import json
import math
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posable.cli.arguments import FIT_HELP, Device, Json, ModelSource, Precision
from posable.core.errors import PosableError
from posable.core.outputs import check_output
from posable.core.terminal import progress_bar, say, say_line
from posable.training.options import Fit

if TYPE_CHECKING:
    from posable.evaluate.pairs import PairMetrics
    from posable.evaluate.report import Report
    from posable.evaluate.sampling import Candidate

evaluate = typer.Typer(help="Run the papers' experiments on any model.", rich_markup_mode=None)

Samples = Annotated[int, typer.Option(min=2, max=1_000_000, help="The most pictures, pairs or cases in each row.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same samples.")]
Truncation = Annotated[float, typer.Option(help="1 is the model's full variety.")]
FigureFile = Annotated[
    Path | None, typer.Option(help="A new PNG file to draw. Default: posable-eval-COMMAND.png; none with --json.")
]
Sefa = Annotated[
    str | None, typer.Option(metavar="MODEL", help="Add a row for SeFa on this model, such as a StyleGAN2.")
]
EigenGAN = Annotated[str | None, typer.Option(metavar="MODEL", help="Add a row for this EigenGAN.")]
InceptionFile = Annotated[Path | None, typer.Option(help="weights-inception-2015-12-05-6726825d.pth, for FID.")]
FaceMeshFile = Annotated[Path | None, typer.Option(help="For faces: the wheel of mediapipe 0.10.21, not installed.")]
Viewpoint = Annotated[
    int | None, typer.Option(help="The number of its geometry slider. Default: the one that moves the picture most.")
]


@evaluate.command()
def quality(
    model: ModelSource = None,
    data: Annotated[Path | None, typer.Option(help="Real pictures: the data that it was trained on.")] = None,
    inception: InceptionFile = None,
    sefa: Sefa = None,
    eigengan: EigenGAN = None,
    fit: Annotated[Fit | None, typer.Option(help=f"{FIT_HELP} Default: as in training.")] = None,
    truncation: Truncation = 1.0,
    samples: Samples = 1000,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Measure FID, Clean-FID, KID, precision and recall, and the same on DINOv2 (LC-GAN, Table 1)."""
    show = _presenter("quality", figure, as_json)
    if inception and not data:
        raise PosableError("FID compares with real pictures. Add --data, with the folder or zip of the training set.")

    from posable.data.sources import open_source
    from posable.evaluate.features import Network
    from posable.evaluate.quality import quality
    from posable.perception.dinov2 import DinoV2
    from posable.perception.inception import SOURCE, CleanInception, Inception

    with closing(open_source(data, progress=progress_bar)) if data else nullcontext() as source:
        candidates = _candidates(model, sefa, eigengan, device, precision)
        card = candidates[0].model.card
        where = candidates[0].model.generator.device
        if not data:
            trained = f" This model was trained on {card.training[-1].data}. {card.credit}" if card.training else ""
            _note(f"All figures but diversity need real pictures: add --data FOLDER_OR_ZIP.{trained}")
        if not inception:
            _note(f"For FID, Clean-FID and KID, add --inception FILE, from {SOURCE}")
        networks: list[Network] = [kind(inception, where) for kind in (Inception, CleanInception)] if inception else []
        networks.append(DinoV2(where))
        show(quality(candidates, networks, source, samples=samples, seed=seed, truncation=truncation, fit=fit))


@evaluate.command()
def identity(
    model: ModelSource = None,
    sefa: Sefa = None,
    eigengan: EigenGAN = None,
    viewpoint: Viewpoint = None,
    sefa_viewpoint: Viewpoint = None,
    eigengan_viewpoint: Viewpoint = None,
    arcface: Annotated[Path | None, typer.Option(help="For faces: an ArcFace ONNX file. Needs --face-mesh.")] = None,
    face_mesh: FaceMeshFile = None,
    truncation: Truncation = 1.0,
    samples: Samples = 200,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Measure how much the subject changes with the viewpoint (LC-GAN, Table 2 and Figure 7)."""
    show = _presenter("identity", figure, as_json)
    baselines = {"sefa": (sefa, sefa_viewpoint), "eigengan": (eigengan, eigengan_viewpoint)}
    for name, (source, axis) in baselines.items():
        if axis is not None and source is None:
            raise PosableError(f"--{name}-viewpoint needs --{name} MODEL.")

    from posable.evaluate.pairs import identity
    from posable.perception.faces import ARCFACE_SOURCE, MESH_SOURCE

    if arcface and not face_mesh:
        raise PosableError(f"ArcFace needs aligned faces. Add --face-mesh WHEEL, from: {MESH_SOURCE}")
    candidates = _candidates(model, sefa, eigengan, device, precision)
    if not arcface:
        _note(f"For human faces, add --arcface {ARCFACE_SOURCE}, and --face-mesh WHEEL, from: {MESH_SOURCE}")
    viewpoints = [viewpoint, *(axis for source, axis in baselines.values() if source is not None)]
    metrics = _pair_metrics(candidates, face_mesh, arcface)
    show(identity(candidates, metrics, samples=samples, seed=seed, truncation=truncation, viewpoints=viewpoints))


@evaluate.command()
def layout(
    model: ModelSource = None,
    sefa: Sefa = None,
    eigengan: EigenGAN = None,
    face_mesh: FaceMeshFile = None,
    truncation: Truncation = 1.0,
    samples: Samples = 200,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Measure how far things move when the appearance changes (LC-GAN, Table 3)."""
    show = _presenter("layout", figure, as_json)

    from posable.evaluate.pairs import layout
    from posable.perception.faces import MESH_SOURCE

    candidates = _candidates(model, sefa, eigengan, device, precision)
    if not face_mesh:
        _note(f"For human faces, add --face-mesh WHEEL, from: {MESH_SOURCE}")
    show(layout(candidates, _pair_metrics(candidates, face_mesh), samples=samples, seed=seed, truncation=truncation))


@evaluate.command()
def spectrum(
    model: ModelSource = None,
    truncation: Truncation = 1.0,
    samples: Samples = 32,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Show the learned eigenvalues, the dimensions in use, and what they do (LC-GAN, Figures 9 and 10)."""
    show = _presenter("spectrum", figure, as_json)

    from posable.evaluate.spectrum import spectrum
    from posable.loading import load

    show(spectrum(load(model, device=device, precision=precision), samples=samples, seed=seed, truncation=truncation))


@evaluate.command()
def transformer(
    model: ModelSource = None,
    compare: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="Another transformer of the same generator. Repeatable.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Only this row, such as transformer-32 or sefa-greedy. Repeatable.")
    ] = None,
    psi: Annotated[float, typer.Option(help="The truncation of a pair's first latent.")] = 0.3,
    phi: Annotated[float, typer.Option(help="The strength of its perturbation.")] = 0.1,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Draw every try of the baselines' searches, as the paper does.")
    ] = False,
    inception: InceptionFile = None,
    samples: Samples = 50,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Compare the latent transformer, given 1 to 32 inputs, with SeFa and LatentCLR (its paper's Table 1)."""
    show = _presenter("transformer", figure, as_json)

    from posable.evaluate.features import Network
    from posable.evaluate.transformer import transformer_table
    from posable.loading import load
    from posable.perception.dinov2 import DinoV2
    from posable.perception.inception import SOURCE, CleanInception

    loaded = load(model, device=device, precision=precision)
    others = {name: load(name, device=device, precision=precision) for name in compare or ()}
    networks: list[Network] = [CleanInception(inception, loaded.generator.device)] if inception else []
    networks.append(DinoV2(loaded.generator.device))
    report = transformer_table(
        loaded,
        networks,
        samples=samples,
        seed=seed,
        psi=psi,
        phi=phi,
        methods=method or (),
        others=others,
        exhaustive=exhaustive,
    )
    if not inception:
        _note(f"For Clean-FID, add --inception FILE, from {SOURCE}")
    show(report)


@evaluate.command()
def drag(
    model: ModelSource = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Only none, transformer, solver, auto or draggan. Repeatable.")
    ] = None,
    draggan_rate: Annotated[
        float | None, typer.Option(help="DragGAN's learning rate. Default: 0.03, or 0.002 on a large model.")
    ] = None,
    draggan_features: Annotated[
        int | None,
        typer.Option(min=1, help="DragGAN's feature map size. Default: half the picture's, or 256 on a large model."),
    ] = None,
    samples: Samples = 20,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Measure how near each method brings dragged points to their targets, and how fast (after DragGAN's test)."""
    show = _presenter("drag", figure, as_json)
    if draggan_rate is not None and not 0 < draggan_rate < math.inf:
        raise PosableError(f"--draggan-rate must be above 0, not {draggan_rate}.")

    from posable.evaluate.drag import drag_table, methods_for
    from posable.evaluate.sampling import draw_seeds
    from posable.loading import load

    loaded = load(model, device=device, precision=precision)
    methods = methods_for(loaded, draggan_rate, draggan_features)
    if unknown := [name for name in method or () if name not in methods]:
        raise PosableError(f"This model has no --method {unknown[0]!r}. Choose from: {', '.join(methods)}.")
    chosen = {name: methods[name] for name in method or methods}
    show(drag_table(loaded, chosen, draw_seeds(seed, samples)[:, 0].tolist()))


@evaluate.command()
def inversion(
    model: ModelSource = None,
    data: Annotated[Path | None, typer.Option(help="A folder or zip of photos that it was not trained on.")] = None,
    tune: Annotated[
        bool | None, typer.Option(help="Also tune the weights. Default: yes, unless the model is large.")
    ] = None,
    samples: Samples = 32,
    seed: Seed = 0,
    figure: FigureFile = None,
    as_json: Json = False,
    device: Device = None,
    precision: Precision = "auto",
) -> None:
    """Measure how near each stage of fitting comes to a photo, and how fast (after ReStyle's test)."""
    show = _presenter("inversion", figure, as_json)

    from posable.data.sources import open_source
    from posable.evaluate.inversion import inversion_table
    from posable.loading import load
    from posable.perception.dinov2 import DinoV2
    from posable.pose.cost import is_large

    with closing(open_source(data, progress=progress_bar)) if data else nullcontext() as source:
        loaded = load(model, device=device, precision=precision)
        if not data:
            _note("This fits the model's own pictures, which is easy. Add --data, with photos framed like its own.")
        tune = not is_large(loaded.generator) if tune is None else tune
        show(inversion_table(loaded, DinoV2(loaded.generator.device), source, samples=samples, seed=seed, tune=tune))


def _presenter(command: str, figure: Path | None, as_json: bool) -> Callable[["Report"], None]:
    """Return a function that prints a report and writes its figure. A bad --figure is refused now, before the work."""
    if figure and (figure.exists() or figure.suffix.lower() != ".png"):
        raise PosableError(f"--figure needs a new file that ends in .png, which {figure} is not.")

    def show(report: "Report") -> None:
        from posable.evaluate.figures import write_figure

        say(json.dumps(report.flat_rows()) if as_json else report.text())
        if figure or not as_json:
            path = figure or _default_figure_path(command)
            write_figure(report.draw(), path)
            say_line(f"drew {path}", error=as_json)

    return show


def _default_figure_path(command: str) -> Path:
    """Return posable-eval-COMMAND.png, or the first numbered name after it that would replace no file of the user's."""
    from posable.data.own_pictures import CHART_PREFIX

    path = Path(f"{CHART_PREFIX}{command}.png")
    numbers = itertools.count(2)
    while True:
        try:
            check_output(path)
            return path
        except PosableError:
            path = Path(f"{CHART_PREFIX}{command}-{next(numbers)}.png")


def _candidates(
    model: str | None, sefa: str | None, eigengan: str | None, device: str | None, precision: str
) -> list["Candidate"]:
    from posable.evaluate.sampling import candidates
    from posable.loading import load

    baselines = (None if name is None else load(name, device=device, precision=precision) for name in (sefa, eigengan))
    return candidates(load(model, device=device, precision=precision), *baselines)


def _pair_metrics(candidates: list["Candidate"], face_mesh: Path | None, arcface: Path | None = None) -> "PairMetrics":
    from posable.evaluate.pairs import PairMetrics
    from posable.perception.dinov2 import DinoV2
    from posable.perception.faces import ArcFace, FaceMesh

    mesh = FaceMesh(face_mesh) if face_mesh else None
    recogniser = ArcFace(arcface) if arcface else None
    return PairMetrics(DinoV2(candidates[0].model.generator.device), mesh, recogniser)


def _note(message: str) -> None:
    say_line(f"Note: {message}", error=True)
