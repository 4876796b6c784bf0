"""Opening a model from a file, a folder, a zip, a bundled name or an address."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import ValidationError

from posable.core.card import Card, Origin
from posable.core.devices import choose_placement
from posable.core.encoder import Encoder
from posable.core.errors import AssumptionWarning, PosableError, first_problem
from posable.core.files import MODEL_NAME, RUN_SETTINGS_NAME
from posable.core.generator import Generator
from posable.core.model import Model
from posable.core.model_file import damaged, is_model_file, load_weights, read_aux_networks, read_part
from posable.core.skeleton import skeleton
from posable.importers import downloads, lcgan, mobilestylegan
from posable.importers.bundles import find_snapshot, unpacked
from posable.importers.containers import find_unzipped
from posable.importers.latents import holds_latents
from posable.importers.limits import UnzippedError
from posable.importers.recognition import import_file
from posable.models.encoder.compact import CompactEncoder
from posable.models.encoder.config import parse_config
from posable.models.encoder.published import PublishedEncoder
from posable.models.generators.families import FAMILIES
from posable.models.sizes import MAX_MAP_VALUES
from posable.models.transformer.config import TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer
from posable.zoo import BUNDLED_MODELS, DEFAULT_MODEL

MAX_RESOLUTION = 4096
_LEAST_REDUCED_WORK = 100_000_000  # a smaller network gains no speed from reduced precision

Source = str | os.PathLike[str]


@torch.inference_mode(False)  # weights made in that mode could never be dragged
def load(source: Source | None = None, *, device: str | torch.device | None = None, precision: str = "auto") -> Model:
    """Open a model file or run folder, ours or another project's.

    `source` may also be a zip that holds one model, an `https://` address, `hf://owner/repo/file`, or a bundled model
    such as "cats@1". The default is the newest cats.
    """
    placement = choose_placement(device, precision)
    path = locate(source)
    try:
        with downloads.discarding_on_failure(path), unpacked(path) as file:
            model = _read(file) if is_model_file(file) else _import(file, path)
    except OSError as error:
        raise PosableError(f"Cannot read {path}: {error.strerror or error}.") from error
    _check_size(model.generator, path)
    if model.generator.work < _LEAST_REDUCED_WORK:
        placement = replace(placement, dtype=torch.float32)
    model.generator.place(placement).eval().requires_grad_(False)
    for added in filter(None, (model.transformer, model.encoder)):
        added.to(placement.device).eval().requires_grad_(False)
    return replace(model, source=path.absolute())


def load_aux_networks(path: Path) -> dict[str, torch.Tensor]:
    """Return the weights of the networks that trained the model in a file that `locate` found, if it holds them."""
    with unpacked(path) as file:
        return read_aux_networks(file)


def locate(source: Source | None) -> Path:
    """Find the model file that a source names, and download it if it is an address."""
    if source is None:
        return DEFAULT_MODEL
    if isinstance(source, str) and source.startswith(downloads.SCHEMES):
        return downloads.download(source)
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if (path / MODEL_NAME).is_file():
        return path / MODEL_NAME
    if (path / RUN_SETTINGS_NAME).is_file():
        raise PosableError(f"The run in {path} has not saved a model yet. Let it train for a minute more.")
    if checkpoint := lcgan.find_in_run(path) or mobilestylegan.find_in_folder(path) or find_snapshot(path):
        return checkpoint
    if isinstance(source, str) and source in BUNDLED_MODELS:
        return BUNDLED_MODELS[source]
    if find_unzipped(path):
        raise PosableError(f"{path} {UnzippedError()}")
    if path.is_dir():
        raise PosableError(
            f"{path} holds no {MODEL_NAME}, nor the snapshots of one StyleGAN run.\n"
            "Name one model file in it or, if it holds pictures, run `posable train`."
        )
    bundled = ", ".join(BUNDLED_MODELS)
    raise PosableError(f"There is no model at {path}. Give a model file, a run folder or a bundled model ({bundled}).")


def _read(path: Path) -> Model:
    header, tensors = read_part(path, "generator")
    if header.family not in FAMILIES:
        raise PosableError(f"{path} holds an unknown kind of generator, {header.family!r}. Upgrade posable.")
    try:
        # No memory is taken for the sizes that the header claims until the tensors bear them out.
        with skeleton():
            family = FAMILIES[header.family]
            generator = family(family.config_type.model_validate(header.config))
            config = None if header.transformer is None else TransformerConfig.model_validate(header.transformer)
            transformer = None if config is None else LatentTransformer(config)
            encoder = None if header.encoder is None else _encoder(header.encoder, generator)
    except ValidationError as error:
        raise damaged(path, first_problem(error)) from error
    load_weights(generator, tensors, path)
    if config and transformer:
        if not sizes_for(generator, config.feature_size).items() <= config.model_dump().items():
            raise damaged(path, "its latent transformer belongs to another generator")
        load_weights(transformer, read_part(path, "transformer")[1], path)
    if encoder:
        load_weights(encoder, read_part(path, "encoder")[1], path)
    return Model(generator, header.card, transformer, encoder)


def _encoder(stored: object, generator: Generator) -> Encoder:
    config = parse_config(stored)
    return CompactEncoder(config, generator) if config.kind == "compact" else PublishedEncoder(config, generator)


def _import(path: Path, source: Path) -> Model:
    """Import another project's file, which is `source` or was unpacked from it."""
    try:
        imported = import_file(path)
    except PosableError as error:
        if not holds_latents(path):
            raise
        raise PosableError(
            f"{path} is a latent, not a model. Open the model that it was made with, and then drop it on the "
            "editor,\nor give it to `posable sample --latent` or `Editor(model, latent=...)`."
        ) from error
    for assumption in imported.assumptions:
        warnings.warn(f"{source}: {assumption}", AssumptionWarning, stacklevel=4)
    name = path.name.encode(errors="replace").decode()  # JSON takes only valid text
    origin = Origin(format=imported.format, file=name, assumptions=tuple(imported.assumptions))
    card = Card(license=imported.license, credit=imported.credit, origin=origin)
    model = Model(imported.generator, card, imported.transformer, imported.encoder)
    # A pickle has no checksum, and a damaged number is often huge yet finite.
    if not model.map(model.z_for([0]), label=0 if model.classes else None).isfinite().all():
        raise damaged(path, "its mapping network gives values that are not finite")
    return model


def _check_size(generator: Generator, path: Path) -> None:
    """Refuse a generator whose feature maps are too large. A few weights can describe a picture of any size."""
    for stage in generator.stages:
        height, width = (side + 2 * stage.margin for side in stage.shape)
        if stage.size > MAX_RESOLUTION or height * width * stage.channels > MAX_MAP_VALUES:
            raise PosableError(
                f"{path} claims a layer of {width} by {height} px and {stage.channels} channels. "
                f"The limits are {MAX_RESOLUTION} px and {MAX_MAP_VALUES:,} values."
            )
