"""Reading latents: NVIDIA's and rosinality's projections, PTI's pivots, and plain arrays. No code in a file is run."""

import io
import os
import warnings
from pathlib import Path
from tokenize import TokenError

import numpy as np
import torch
from torch import Tensor

from posable.core.errors import AssumptionWarning, PosableError
from posable.core.generator import Generator
from posable.core.model import Model
from posable.importers.containers import Archive, find_unzipped, opened
from posable.importers.landmarks import holds_model
from posable.importers.limits import MISFITS, ReadBudget, UnreadableError, UnzippedError
from posable.importers.stand_ins import as_tensor

LatentSource = str | os.PathLike[str] | Tensor | np.ndarray

MAX_FILE_BYTES = 256 << 20
_MOST_VALUES = 1 << 28  # in the latents, which can be many times those in their file
_LARGEST_VALUE = 1e6  # real latents stay below about 100
_LEAST_BUDGET = 8 << 20  # repeated rows compress far more than weights do
_KEYS = ("w", "ws", "w_plus", "latent", "latents", "dlatent", "dlatents")
_NPY_ERRORS = (MemoryError, SyntaxError, TokenError)  # from a damaged header


def read_latents(source: LatentSource, model: Model, name: str | None = None) -> Tensor:
    """Return the latents [N, latent_dim] that a file, an array or a tensor holds, on the model's device.

    For a StyleGAN they may be W+, as [N, rows, w_dim] or [rows, w_dim], or one w for all rows. Errors call it `name`.
    """
    if isinstance(source, str | os.PathLike):
        name = name or str(source)
        path = Path(source).expanduser()
        try:
            values = _read_file(path, name)
        except PosableError as error:
            if not (path.is_file() and holds_model(path)):
                raise
            raise PosableError(
                f"{name} is a model, not a latent. Open it as the model, and give a latent that was made with it."
            ) from error
    else:
        name = name or "The latent"
        try:
            values = _as_float(source)
        except (TypeError, ValueError) as error:
            raise PosableError(f"{name} must be a file's name, or an array or tensor of numbers.") from error
    latents = _arranged(values, model.generator, name)
    if not (latents.abs() <= _LARGEST_VALUE).all():
        raise PosableError(f"{name} holds values that are not finite, or far too large for a latent.")
    return latents.to(model.generator.device)


def read_one_latent(source: LatentSource, model: Model, name: str | None = None) -> Tensor:
    """Return the latent [1, latent_dim] of a source that holds exactly one."""
    latents = read_latents(source, model, name)
    if len(latents) != 1:
        name = name or (str(source) if isinstance(source, str | os.PathLike) else "The array")
        raise PosableError(f"{name} holds {len(latents)} latents, and a picture has one. Give just one of them.")
    return latents


def holds_latents(path: Path) -> bool:
    """Tell whether a file holds latents, of whichever model."""
    try:
        return _read_file(path, "", least_budget=0).ndim in (1, 2, 3)
    except PosableError:
        return False


def _read_file(path: Path, name: str, least_budget: int = _LEAST_BUDGET) -> Tensor:
    try:
        if find_unzipped(path):
            raise UnzippedError
        if not path.is_file():
            raise PosableError(f"There is no file {name}.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise PosableError(f"{name} is too large: the limit for a file of latents is {MAX_FILE_BYTES >> 20} MB.")
        with path.open("rb") as file:
            if file.read(6) == np.lib.format.MAGIC_PREFIX:
                return _from_npy(path.read_bytes())
        budget = ReadBudget(max(size, least_budget))
        with opened(path, budget) as root:
            return _find(root, budget)
    except OSError as error:
        raise PosableError(f"Cannot read {name}: {error.strerror or error}.") from error
    except UnzippedError as error:
        raise PosableError(f"{name} {error}") from error
    except (UnreadableError, *_NPY_ERRORS, *MISFITS) as error:
        raise PosableError(
            f"{name} holds no latent, or is damaged.\n"
            'Give an .npz with an array named "w", an .npy of numbers, or a .pt with one tensor.'
        ) from error


def _find(root: object, budget: ReadBudget) -> Tensor:
    """Return the latents among a file's contents, or raise LookupError."""
    if isinstance(root, Archive):
        named = [f"{key}.npy" for key in _KEYS if f"{key}.npy" in root.sizes]
        if not named and (len(root.sizes) != 1 or "z.npy" in root.sizes):  # z has the shape of a w, but is not one
            raise LookupError
        return _from_npy(root.read((named or [*root.sizes])[0]))
    if isinstance(root, dict) and root and all(isinstance(each, dict) and "latent" in each for each in root.values()):
        # rosinality's projector saves a result under each picture's name.
        return torch.stack([torch.atleast_2d(_read_tensor(each["latent"], budget)) for each in root.values()])
    if isinstance(root, dict):
        root = next((root[key] for key in _KEYS if key in root), None)
    return _read_tensor(root, budget)


def _read_tensor(value: object, budget: ReadBudget) -> Tensor:
    if isinstance(value, Tensor):
        return value.float()
    if (stored := as_tensor(value, budget)) is None:
        raise LookupError
    return stored.read()


def _from_npy(content: bytes) -> Tensor:
    return _as_float(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False))


@torch.inference_mode(False)
def _as_float(values: Tensor | np.ndarray) -> Tensor:
    """Copy numbers into a float32 tensor on the processor, so that the caller may go on changing theirs."""
    if isinstance(values, Tensor):
        if values.is_complex():
            raise TypeError
        return values.detach().to("cpu", torch.float32, copy=True)
    if np.asarray(values).dtype.kind not in "fiu":
        raise TypeError
    with np.errstate(over="ignore"):
        return torch.from_numpy(np.array(values, np.float32, order="C"))


def _arranged(values: Tensor, generator: Generator, name: str) -> Tensor:
    """Lay values out as [N, latent_dim]. Several bare w are refused, as they look like another model's W+."""
    shape = tuple(values.shape)
    wanted = f"[N, {generator.latent_dim}]"
    if values.numel() and len(shape) in (1, 2) and shape[-1] == generator.latent_dim:
        return values.reshape(-1, generator.latent_dim)
    if generator.w_shape:
        rows, width = generator.w_shape
        wanted = f"[N, {rows}, {width}]"
        if generator.family == "mobilestylegan" and shape[-2:] == (rows + 2, width):
            # It shares its teacher's W and the order of its rows, and has no layers at the picture's own size.
            note = f"{name} has {rows + 2} rows, so it is taken for a latent of the StyleGAN2 that taught this model."
            warnings.warn(f"{note} Its last two rows are not used.", AssumptionWarning, stacklevel=3)
            return _arranged(values[..., :rows, :], generator, name)
        if values.numel() and len(shape) <= 3 and shape[-2:] in ((width,), (1, width), (rows, width)):
            expanded = values.reshape(-1, *shape[-2:-1] or [1], width).expand(-1, rows, -1)
            if expanded.numel() > _MOST_VALUES:
                most = _MOST_VALUES // generator.latent_dim
                raise PosableError(f"{name} holds {len(expanded):,} latents, and the limit is {most:,}. Split it up.")
            return expanded.flatten(1)
    raise PosableError(
        f"{name} has the shape {list(shape)}, and this model's latents are {wanted}.\n"
        "A latent fits only the model that it was made with."
    )
