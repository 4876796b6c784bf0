"""A toy family and a toy recipe, added here and nowhere else, train, save, open and drag."""

import json

import pytest
import torch
from pydantic import BaseModel
from short_runs import assert_same_weights
from support import locate_patch
from torch import nn
from torch.nn import functional as F

import posable
from posable.core.generator import Activations, Directions, Generator, LatentStats, Slot, Stage
from posable.models.generators.families import FAMILIES, register_family
from posable.training.budget import Budget
from posable.training.objective import GeneratorObjective, Losses
from posable.training.recipes.registry import RECIPES, register_recipe
from posable.training.recipes.spec import Hyperparameters, Networks, Preset, Recipe


class SpriteConfig(BaseModel, frozen=True):
    size: int


class Sprite(Generator):
    """One learned picture, which geometry shifts and appearance tints."""

    family = "sprite"
    config_type = SpriteConfig

    def __init__(self, config):
        super().__init__()
        self.config = config
        self.channels = 3
        self.z_dim = 5
        self.geometry_dim = 2
        self.slots = (Slot("shift", "geometry", 0, 2), Slot("tint", "appearance", 2, 3))
        self.stages = (Stage(5, (config.size, config.size), 3, config.size**2),)
        self.picture = nn.Parameter(0.5 * torch.randn(1, 3, 12, 12))

    def map(self, z, label=None):
        return z

    def run_stage(self, index, before, latent):
        affine = torch.cat([torch.eye(2).expand(len(latent), 2, 2), 0.15 * latent[:, :2, None]], dim=2)
        grid = F.affine_grid(affine, [len(latent), 3, *self.shape], align_corners=False)
        sprites = self.picture.expand(len(latent), -1, -1, -1)
        picture = F.grid_sample(sprites, grid, padding_mode="border", align_corners=False)
        picture = picture + 0.1 * latent[:, 2:, None, None]
        return Activations(picture, picture)

    def latent_stats(self, kind):
        (slot,) = self.slots_of(kind)
        return LatentStats(torch.zeros(slot.width), torch.eye(slot.width))

    def mean_latent(self):
        return torch.zeros(1, 5)

    def directions(self, kind):
        moves = torch.eye(5)[self.columns_of(kind)]
        return Directions(moves, torch.ones(len(moves)))

    def style_weights(self, slots):
        return torch.eye(slots[0].width)

    def tunable_parameters(self):
        return [self.picture]


class MeanHyperparameters(Hyperparameters, frozen=True):
    lr: float = 0.02


class MeanObjective(GeneratorObjective):
    """Draws the generator's pictures towards the real ones, by their squared error."""

    def __init__(self, generator, hp, placement, sample_real):
        super().__init__(generator, sample_real)
        self.optimizers["generator"] = torch.optim.Adam(generator.parameters(), hp.lr)

    def train_step(self, step):
        def forward(_):
            loss = F.mse_loss(self.generator(self.sample_z(step, 4)), self.sample_real(step, 4))
            return Losses({self.optimizers["generator"]: loss}, {"squared_error": loss})

        losses = self.optimize(forward, most_splits=1)
        self.update_ema(0.5)
        return losses


MEAN = Recipe(
    name="mean",
    hyperparameters=MeanHyperparameters,
    objective=MeanObjective,
    presets={
        "mean-sprite": Preset(
            networks=Networks("sprite", lambda resolution: SpriteConfig(size=resolution)),
            hyperparameters=MeanHyperparameters(),
            resolution=64,
            budget=Budget(steps=8),
            later_stages={"transformer": "debug", "encoder": "debug"},
        )
    },
)


@pytest.fixture(autouse=True)
def registered():
    register_family(Sprite)
    register_recipe(MEAN)
    yield
    del FAMILIES["sprite"], RECIPES["mean"]


def test_they_train_save_open_and_drag(pictures, tmp_path):
    trained = posable.train(pictures, tmp_path, preset="mean-sprite", device="cpu")
    model = posable.load(tmp_path, device="cpu")
    assert_same_weights(model, trained)
    assert (type(model.generator), model.card.transformer.steps, model.card.encoder.steps) == (Sprite, 8, 8)
    editor = posable.Editor(model)
    before = editor.image
    editor.drag([((30, 32), (34, 30))])
    assert locate_patch(before, editor.image, (30, 32)) == pytest.approx((34, 30), abs=1)


def test_they_learn_resume_and_go_on_from_a_model(pictures, tmp_path):
    def train(name, steps, **options):
        posable.train(pictures, tmp_path / name, steps=steps, only_generator=True, device="cpu", **options)
        return json.loads((tmp_path / name / "log.jsonl").read_text().splitlines()[-2])["squared_error"]

    first_error = train("parts", 1, preset="mean-sprite")
    train("parts", 40)
    train("whole", 40, preset="mean-sprite")
    assert_same_weights(posable.load(tmp_path / "parts"), posable.load(tmp_path / "whole"))
    assert train("next", 1, from_model=tmp_path / "whole") < 0.5 * first_error


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="mean, mean-sprite"):
        register_recipe(MEAN)
