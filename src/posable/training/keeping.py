"""What a generator's run writes at each save: its checkpoint, its model file and a sheet of samples."""

from pathlib import Path

import torch
from PIL import Image

from posable.core.card import Card, TrainingRecord
from posable.core.errors import PosableError
from posable.core.files import MODEL_NAME
from posable.core.model import Model
from posable.core.model_file import read_header, write_model
from posable.core.pictures import sheet, to_images, write_png
from posable.training.objective import GeneratorObjective
from posable.training.run_folder import Position, RunFolder
from posable.training.settings import RunSettings


def save_generator(folder: RunFolder, objective: GeneratorObjective, settings: RunSettings, position: Position) -> None:
    folder.save_checkpoint(objective, position)
    record = TrainingRecord(
        data=settings.data,
        pictures=settings.pictures,
        preset=settings.preset,
        steps=position.step,
        minutes=position.minutes,
        settings=settings.model_dump(mode="json", include={"schedule", "fit", "mirror", "seed", "recipe", "budget"}),
    )
    card = settings.card.model_copy(update={"training": (*settings.card.training, record)})
    model, path = Model(objective.average, card), folder.path / MODEL_NAME
    write_png(_samples(model), folder.path / "samples.png")
    if not _holds(path, card):  # or it would lose the transformer and encoder that a finished run has
        write_model(path, model, objective.companions.state_dict())


def _holds(path: Path, card: Card) -> bool:
    """Whether the file has the generator of this card, which says how long it has trained."""
    try:
        return read_header(path).card.of_generator() == card
    except (OSError, PosableError):
        return False


@torch.no_grad()
def _samples(model: Model) -> Image.Image:
    """A row shares its geometry, and a column its appearance."""
    rows, columns = (4, 8) if model.resolution <= 128 else (2, 4)
    geometry, appearance = model.z_for(range(columns)).tensor_split([model.geometry_dim], dim=1)
    z = torch.cat([geometry[:rows].repeat_interleave(columns, 0), appearance.repeat(rows, 1)], dim=1)
    return sheet(to_images(model.generate(z, truncation=1)), columns)
