"""An edit's way in from a latent, and out to a latent file that other programs read."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import IO

import numpy as np
import torch
from torch import Tensor

from posable.core.generator import Generator
from posable.edit.state import Edit

LATENTS = {".npz": "NPZ", ".npy": "NPY", ".pt": "PT"}

_WRITERS: dict[str, Callable[[IO[bytes], str, np.ndarray], None]] = {
    "NPZ": lambda file, key, values: np.savez(file, **{key: values}),  # type: ignore[arg-type]
    "NPY": lambda file, _, values: np.save(file, values),
    "PT": lambda file, _, values: torch.save(torch.tensor(values), file),
}


def edit_of(latent: Tensor, before: Edit) -> Edit:
    """Return the picture of a latent. A photo stays open, and its subject takes the latent's pose and look."""
    seeds = before.seeds._replace(pose=None, look=None)
    if before.inversion is None:
        return Edit(latent, latent, seeds, action="Latent")
    fitted = before.inversion.latent
    fresh = Edit(latent, fitted, seeds, inversion=before.inversion, action="Latent")
    return replace(fresh, subject=before.subject, others=before.others)


def latent_bytes(generator: Generator, latent: Tensor, kind: str) -> bytes:
    """Encode a latent. A StyleGAN's is `w` [1, rows, w_dim], as NVIDIA's projector writes it."""
    values = latent.cpu().numpy().reshape(1, *generator.w_shape or [-1])
    _WRITERS[kind](file := io.BytesIO(), "w" if generator.w_shape else "latent", values)
    return file.getvalue()


def left_out_of_latent(edit: Edit) -> str | None:
    """Return a sentence that says what an edit shows beyond its latent, if anything."""
    parts = ["the photo's own detail"] * (edit.inversion is not None) + ["masked changes"] * bool(edit.layers)
    parts += ["the pose field, which holds shifts, tilts, zooms and the last part of each drag"] * bool(
        edit.pose_field.any()
    )
    if not parts:
        return None
    return f"A latent draws the model's own picture, without {' or '.join(parts)}. A session keeps everything."
