"""Export to ONNX. docs/exporting.md describes the file's inputs and metadata."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from posable.core.devices import choose_placement
from posable.core.errors import PosableError
from posable.core.extras import install_command
from posable.core.files import digest_of
from posable.core.generator import Generator
from posable.core.model import Model
from posable.core.outputs import check_output, write_output
from posable.core.version import posable_version
from posable.pose.sliders import Slider, check_source, slider_bank, titled

if TYPE_CHECKING:
    import onnx

OPSET = 20  # the first whose GridSample has today's names for its modes


class _Graph(nn.Module):
    """The function that the file computes: `Generator.forward`, with an offset added to the latent."""

    def __init__(self, generator: Generator) -> None:
        super().__init__()
        self.generator = generator
        self.mean = nn.Buffer(generator.mean_latent().clone())

    def forward(self, z: Tensor, truncation: Tensor, offset: Tensor, label: Tensor | None = None) -> Tensor:
        latent = self.mean + truncation * (self.generator.map(z, label) - self.mean)
        return self.generator.synthesize(latent + offset)


def export_onnx(
    model: Model, path: str | os.PathLike[str], *, sliders: Sequence[Slider] | None = None, overwrite: bool = False
) -> None:
    """Write a model as one ONNX file that takes any batch size, with its licence, credit and sliders as metadata.

    `sliders` are by default those that a new editor has. Pass `editor.sliders` to keep the titles given there.
    """
    target = Path(path).expanduser()
    check_onnx_output(model, target, overwrite=overwrite)
    graph = _trace(model)
    if sliders is None:
        sliders = titled(slider_bank(model.generator, check_source(None, model.generator)), model.card.slider_titles)
    graph.producer_name = "posable"
    graph.producer_version = posable_version()
    for key, value in _metadata(model, sliders).items():
        graph.metadata_props.add(key=key, value=value)
    write_output(target, graph.SerializeToString(), overwrite=overwrite)


def check_onnx_output(model: Model, path: Path, *, overwrite: bool) -> None:
    """Raise PosableError if the export could not be written, so that a refusal comes before the slow work."""
    if path.suffix.lower() != ".onnx":
        raise PosableError(f"{path} does not end in .onnx. For posable's own format, use `posable convert`.")
    if find_spec("onnxscript") is None:
        raise PosableError(f"Exporting needs one more package. Run: {install_command('onnxscript')}")
    if model.source and path.is_file() and digest_of(path) == digest_of(model.source):
        raise PosableError(f"{path} is the model itself, which is never rewritten. Choose another name.")
    check_output(path, overwrite=overwrite)


@torch.inference_mode(False)
@torch.no_grad()
def _trace(model: Model) -> "onnx.ModelProto":
    from onnx import numpy_helper
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    generator = copy.deepcopy(model.generator).place(choose_placement("cpu", "float32"))
    generator.fold_constants()
    # Examples have two rows, because a dimension of one would be taken as fixed.
    inputs = {
        "z": torch.ones(2, model.z_dim),
        "truncation": torch.ones(1),
        "offset": torch.zeros(2, generator.latent_dim),
    }
    if model.classes:
        inputs["label"] = torch.zeros(2, dtype=torch.long)
    batch = {0: torch.export.Dim("N")}
    with _quiet_exporter():
        program = torch.onnx.export(
            _Graph(generator).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["image"],
            dynamic_shapes=tuple(None if name == "truncation" else batch for name in inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with the user's paths in it
    graph = program.model_proto
    # An input that has an initializer may be left out. One row of offsets broadcasts to the whole batch.
    graph.graph.initializer.append(numpy_helper.from_array(np.zeros((1, generator.latent_dim), np.float32), "offset"))
    (offset,) = (each for each in graph.graph.input if each.name == "offset")
    offset.type.tensor_type.shape.dim[0].dim_param = "N_or_1"
    return graph


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Hide the exporter's remarks on its own internals, about which a user can do nothing."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _metadata(model: Model, sliders: Sequence[Slider]) -> dict[str, str]:
    described = [
        {"name": each.name, "title": each.title, "kind": each.kind, "direction": _numbers(each.direction)}
        for each in sliders
    ]
    return {
        "license": model.card.license,
        "credit": model.card.credit,
        "family": model.generator.family,
        "classes": str(model.classes),
        "mean_latent": json.dumps(_numbers(model.generator.mean_latent()[0])),
        "sliders": json.dumps(described, separators=(",", ":")),
    }


def _numbers(values: Tensor) -> list[float]:
    """Return floats that print with no more digits than float32 needs."""
    return [float(text) for text in values.cpu().numpy().astype(str)]
