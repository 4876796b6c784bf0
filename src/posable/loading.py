"""From whatever names a model to a model that is ready to run."""

import os
from pathlib import Path

import torch
from pydantic import ValidationError

from posable.core.devices import choose_placement
from posable.core.errors import PosableError, first_problem
from posable.core.files import MODEL_NAME, RUN_SETTINGS_NAME
from posable.core.model import Model
from posable.core.model_file import damaged, load_weights, read_part
from posable.models.families import FAMILIES

BUNDLED_MODEL = Path(__file__).with_name("bundled") / "cats.safetensors"

Source = str | os.PathLike[str]


@torch.inference_mode(False)  # weights made in that mode could never be dragged
def load(source: Source | None = None, *, device: str | torch.device | None = None, precision: str = "auto") -> Model:
    """Open a model file, a run folder or `hf://owner/repo/file`; with no source, the bundled cats."""
    placement = choose_placement(device, precision)
    path = locate(source)
    header, tensors = read_part(path, "generator")
    if header.family not in FAMILIES:
        raise PosableError(f"{path} holds an unknown kind of generator, {header.family!r}. Upgrade posable.")
    try:
        # No memory is taken for the sizes that the header claims until the tensors bear them out.
        with torch.device("meta"):
            generator = FAMILIES[header.family](header.config)
    except ValidationError as error:
        raise damaged(path, first_problem(error)) from error
    load_weights(generator, tensors, path)
    return Model(generator.place(placement).eval().requires_grad_(False), header.card)


def locate(source: Source | None) -> Path:
    """The model file that a source stands for."""
    if source is None:
        return BUNDLED_MODEL
    if isinstance(source, str) and source.startswith("hf://"):
        return _download(source)
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if (path / MODEL_NAME).is_file():
        return path / MODEL_NAME
    if (path / RUN_SETTINGS_NAME).is_file():
        raise PosableError(f"The run in {path} has not saved a model yet. Let it train for a minute more.")
    if path.is_dir():
        raise PosableError(f"{path} holds no {MODEL_NAME}. If it holds pictures, run `posable train` on it first.")
    raise PosableError(f"There is no model at {path}. Give a model file or a run folder.")


def _download(address: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix("hf://").split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise PosableError(f"{address} is incomplete. Write it as hf://owner/repo/file.")
    try:
        return Path(hf_hub_download("/".join(parts[:2]), parts[2]))
    except Exception as error:  # the hub client's failures share no base class
        cause = str(error).partition("\n")[0]
        raise PosableError(f"Cannot download {address}: {cause}\nCheck the name and the connection.") from error
