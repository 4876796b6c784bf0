"""The papers' experiments, each as one function whose parameters are its options.

`posable.run_evaluation` and the `posable eval` commands both derive from these signatures. Everything that needs torch
is imported inside the functions, so that `posable --help` is quick.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from posable.core.errors import OmissionWarning, PosableError
from posable.core.terminal import progress_bar

if TYPE_CHECKING:
    from posable.core.model import Model
    from posable.data.sources import Source
    from posable.evaluate.features import Network
    from posable.evaluate.pairs import PairMetrics
    from posable.evaluate.report import Report
    from posable.evaluate.sampling import Candidate

    AnyModel = Model | str | os.PathLike[str] | None
else:
    AnyModel = Any

Load = Callable[[AnyModel], "Model"]

Samples = Annotated[int, Field(ge=2, le=1_000_000, description="The most pictures, pairs or cases in each row.")]
Seed = Annotated[int, Field(ge=0, lt=2**32, description="The same seed gives the same samples.")]
Truncation = Annotated[float, Field(description="1 is the model's full variety.")]
Sefa = Annotated[AnyModel, Field(description="Add a row for SeFa on this model, such as a StyleGAN2.")]
EigenGAN = Annotated[AnyModel, Field(description="Add a row for this EigenGAN.")]
Faces = Annotated[bool, Field(description="For human faces: also measure MediaPipe's landmarks and the yaw.")]
InceptionFile = Annotated[Path | None, Field(description="A copy of Inception's weights, to spare their download.")]
Viewpoint = Annotated[
    int | None, Field(description="The number of its geometry slider. Default: the one that moves the picture most.")
]


def quality(
    model: "Model",
    load: Load,
    /,
    data: Annotated[Path | None, Field(description="Real pictures: the data that it was trained on.")] = None,
    fid: Annotated[bool, Field(description="Also measure with Inception, which is downloaded once.")] = True,
    inception: InceptionFile = None,
    sefa: Sefa = None,
    eigengan: EigenGAN = None,
    fit: Annotated[
        Literal["crop", "pad", "subject"] | None,
        Field(description="How the real pictures are framed. Default: as in training."),
    ] = None,
    truncation: Truncation = 1.0,
    samples: Samples = 1000,
    seed: Seed = 0,
) -> "Report":
    """Measure FID, Clean-FID, KID, precision and recall, and the same on DINOv2 (LC-GAN, Table 1)."""
    from posable.evaluate.quality import quality
    from posable.perception.inception import CleanInception, Inception

    if inception and not data:
        raise PosableError("FID compares with real pictures. Add --data, with the folder or zip of the training set.")
    if not data:
        card = model.card
        trained = f" This model was trained on {card.training[-1].data}. {card.credit}" if card.training else ""
        _note(f"All figures but diversity need real pictures: add --data FOLDER_OR_ZIP.{trained}")
    with _opened(data) as source:
        candidates = _candidates(model, load, sefa, eigengan)
        networks = _networks(model, (Inception, CleanInception) if data and fid else (), inception)
        return quality(candidates, networks, source, samples=samples, seed=seed, truncation=truncation, fit=fit)


def identity(
    model: "Model",
    load: Load,
    /,
    sefa: Sefa = None,
    eigengan: EigenGAN = None,
    viewpoint: Viewpoint = None,
    sefa_viewpoint: Viewpoint = None,
    eigengan_viewpoint: Viewpoint = None,
    faces: Faces = False,
    arcface: Annotated[Path | None, Field(description="An ArcFace ONNX file, for identity. Implies --faces.")] = None,
    truncation: Truncation = 1.0,
    samples: Samples = 200,
    seed: Seed = 0,
) -> "Report":
    """Measure how much the subject changes with the viewpoint (LC-GAN, Table 2 and Figure 7)."""
    from posable.evaluate.pairs import identity

    baselines = {"sefa": (sefa, sefa_viewpoint), "eigengan": (eigengan, eigengan_viewpoint)}
    for name, (source, axis) in baselines.items():
        if axis is not None and source is None:
            raise PosableError(f"--{name}-viewpoint needs --{name} MODEL.")
    viewpoints = [viewpoint, *(axis for source, axis in baselines.values() if source is not None)]
    candidates = _candidates(model, load, sefa, eigengan)
    metrics = _pair_metrics(model, faces, arcface)
    return identity(candidates, metrics, samples=samples, seed=seed, truncation=truncation, viewpoints=viewpoints)


def layout(
    model: "Model",
    load: Load,
    /,
    sefa: Sefa = None,
    eigengan: EigenGAN = None,
    faces: Faces = False,
    truncation: Truncation = 1.0,
    samples: Samples = 200,
    seed: Seed = 0,
) -> "Report":
    """Measure how far things move when the appearance changes (LC-GAN, Table 3)."""
    from posable.evaluate.pairs import layout

    candidates = _candidates(model, load, sefa, eigengan)
    return layout(candidates, _pair_metrics(model, faces), samples=samples, seed=seed, truncation=truncation)


def spectrum(
    model: "Model", load: Load, /, truncation: Truncation = 1.0, samples: Samples = 32, seed: Seed = 0
) -> "Report":
    """Show the learned eigenvalues, the dimensions in use, and what they do (LC-GAN, Figures 9 and 10)."""
    from posable.evaluate.spectrum import spectrum

    return spectrum(model, samples=samples, seed=seed, truncation=truncation)


def transformer(
    model: "Model",
    load: Load,
    /,
    compare: Annotated[
        Sequence[AnyModel], Field(description="Another transformer of the same generator. Repeatable.")
    ] = (),
    method: Annotated[
        Sequence[str], Field(description="Only this row, such as transformer-32 or sefa-greedy. Repeatable.")
    ] = (),
    psi: Annotated[float, Field(description="The truncation of a pair's first latent.")] = 0.3,
    phi: Annotated[float, Field(description="The strength of its perturbation.")] = 0.1,
    exhaustive: Annotated[
        bool, Field(description="Draw every try of the baselines' searches, as the paper does.")
    ] = False,
    fid: Annotated[bool, Field(description="Also measure Clean-FID, which needs about 1,000 pairs.")] = False,
    inception: InceptionFile = None,
    samples: Samples = 50,
    seed: Seed = 0,
) -> "Report":
    """Compare the latent transformer, given 1 to 32 inputs, with SeFa and LatentCLR (its paper's Table 1)."""
    from posable.evaluate.transformer import transformer_table
    from posable.perception.inception import CleanInception

    others = {
        str(each) if isinstance(each, str | os.PathLike) else f"compared {number}": load(each)
        for number, each in enumerate(compare, 1)
    }
    networks = _networks(model, (CleanInception,) if fid or inception else (), inception)
    return transformer_table(
        model,
        networks,
        samples=samples,
        seed=seed,
        psi=psi,
        phi=phi,
        methods=method,
        others=others,
        exhaustive=exhaustive,
    )


def drag(
    model: "Model",
    load: Load,
    /,
    method: Annotated[
        Sequence[str], Field(description="Only none, transformer, solver, auto or draggan. Repeatable.")
    ] = (),
    draggan_rate: Annotated[
        float | None,
        Field(
            gt=0, allow_inf_nan=False, description="DragGAN's learning rate. Default: 0.03, or 0.002 on a large model."
        ),
    ] = None,
    draggan_features: Annotated[
        int | None,
        Field(ge=1, description="DragGAN's feature map size. Default: half the picture's, or 256 on a large model."),
    ] = None,
    samples: Samples = 20,
    seed: Seed = 0,
) -> "Report":
    """Measure how near each method brings dragged points to their targets, and how fast (after DragGAN's test)."""
    from posable.evaluate.drag import drag_table, methods_for
    from posable.evaluate.sampling import draw_seeds

    methods = methods_for(model, draggan_rate, draggan_features)
    if unknown := [name for name in method if name not in methods]:
        raise PosableError(f"This model has no --method {unknown[0]!r}. Choose from: {', '.join(methods)}.")
    chosen = {name: methods[name] for name in method or methods}
    return drag_table(model, chosen, draw_seeds(seed, samples)[:, 0].tolist())


def inversion(
    model: "Model",
    load: Load,
    /,
    data: Annotated[Path | None, Field(description="A folder or zip of photos that it was not trained on.")] = None,
    tune: Annotated[
        bool | None, Field(description="Also tune the weights. Default: yes, unless the model is large.")
    ] = None,
    samples: Samples = 32,
    seed: Seed = 0,
) -> "Report":
    """Measure how near each stage of fitting comes to a photo, and how fast (after ReStyle's test)."""
    from posable.evaluate.inversion import inversion_table
    from posable.pose.cost import is_large

    if not data:
        _note("This fits the model's own pictures, which is easy. Add --data, with photos framed like its own.")
    with _opened(data) as source:
        tune = not is_large(model.generator) if tune is None else tune
        return inversion_table(model, _networks(model)[0], source, samples=samples, seed=seed, tune=tune)


EXPERIMENTS: dict[str, Callable[..., "Report"]] = {
    each.__name__: each for each in (quality, identity, layout, spectrum, transformer, drag, inversion)
}


def _opened(data: Path | None) -> AbstractContextManager["Source | None"]:
    from posable.data.sources import open_source

    return closing(open_source(data, progress=progress_bar)) if data else nullcontext()


def _candidates(model: "Model", load: Load, *baselines: AnyModel) -> list["Candidate"]:
    from posable.evaluate.sampling import candidates

    return candidates(model, *(None if each is None else load(each) for each in baselines))


def _networks(
    model: "Model", inceptions: Sequence[Callable[..., "Network"]] = (), weights: Path | None = None
) -> list["Network"]:
    """Return these kinds of Inception, and then DINOv2. Unless their weights are given, those are downloaded."""
    from posable.importers.downloads import discarding_on_failure
    from posable.perception.dinov2 import DinoV2

    device = model.generator.device
    networks = []
    if inceptions:
        with discarding_on_failure(weights := weights or _downloaded_inception()):
            networks = [kind(weights, device) for kind in inceptions]
    return [*networks, DinoV2(device)]


def _downloaded_inception() -> Path:
    from posable.importers.downloads import download
    from posable.perception.inception import SOURCE

    try:
        return download(SOURCE)
    except PosableError as error:
        way_out = "FID needs that file (96 MB). Try again, name a copy with --inception FILE, or add --no-fid."
        raise PosableError(f"{str(error).splitlines()[0]}\n{way_out}") from error


def _pair_metrics(model: "Model", faces: bool, arcface: Path | None = None) -> "PairMetrics":
    from posable.evaluate.pairs import PairMetrics
    from posable.perception.dinov2 import DinoV2
    from posable.perception.face_mesh import FaceMesh
    from posable.perception.faces import ArcFace

    recogniser = ArcFace(arcface) if arcface else None
    return PairMetrics(DinoV2(model.generator.device), FaceMesh() if faces or arcface else None, recogniser)


def _note(message: str) -> None:
    warnings.warn(message, OmissionWarning, stacklevel=5)
