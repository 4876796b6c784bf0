import pytest
import torch
from foreign import checkpoint, load_quietly
from PIL import Image
from short_runs import CPU, assert_same_weights, changed_by, step
from torch.nn import functional as F

import posable
from posable.core.card import Card, TrainingRecord
from posable.core.identity import identity_of
from posable.core.model import Model
from posable.core.model_file import read_aux_networks, write_model
from posable.models.generators.stylegan.config import MappingConfig, StyleGAN2Config
from posable.models.generators.stylegan.stylegan2 import StyleGAN2
from posable.training.api import plan_training
from posable.training.recipes.finetune.objective import FinetuneHyperparameters, FinetuneObjective
from posable.training.recipes.registry import find_preset

pytestmark = pytest.mark.filterwarnings("ignore::posable.AssumptionWarning")


def tiny_stylegan2(classes=0, architecture="skip"):
    torch.manual_seed(0)
    mapping = MappingConfig(z_dim=4, widths=(4,), classes=classes, class_width=classes)
    return StyleGAN2(StyleGAN2Config(mapping=mapping, widths=(8,) * 5, architecture=architecture))


@pytest.fixture
def red(tmp_path):
    (tmp_path / "red").mkdir()
    for shade in (200, 230):
        Image.new("RGB", (32, 32), (shade, 20, 20)).save(tmp_path / f"red/{shade}.png")
    return tmp_path / "red"


def test_a_published_stylegan2_moves_towards_the_pictures_and_keeps_its_seeds(red, tmp_path):
    origin = load_quietly(checkpoint("tf-stylegan2"))
    tuned = posable.train(red, tmp_path / "run", from_model=origin.source, steps=40, device="cpu")
    wanted = torch.tensor([215, 20, 20]).view(3, 1, 1) / 127.5 - 1
    before, after = ((model.generate(model.z_for(range(8))) - wanted).abs().mean() for model in (origin, tuned))
    assert after < 0.8 * before
    assert identity_of(tuned.generator).seeds == identity_of(origin.generator).seeds
    assert (tuned.card.origin, tuned.card.training[0].preset) == (origin.card.origin, "finetune-stylegan2")


def test_a_smaller_mobilestylegan_resumes_exactly_and_goes_on_from_its_file(red, tmp_path):
    def train(name, steps, origin=None):
        origin = origin or checkpoint("mobilestylegan")
        return posable.train(red, tmp_path / name, from_model=origin, resolution=32, steps=steps, device="cpu")

    train("parts", 1)
    whole = train("whole", 2)
    assert_same_weights(train("parts", 2), whole)
    assert (whole.resolution, whole.card.license[:14]) == (32, "Non-commercial")
    train("next", 1, tmp_path / "whole")
    before, after = (read_aux_networks(tmp_path / name / "model.safetensors") for name in ("whole", "next"))
    name = "whole.0.0.weight"
    torch.testing.assert_close(after[name], before[name], atol=0.005, rtol=0)


def test_another_recipes_networks_are_left_behind_and_classes_are_refused(red, tmp_path):
    record = TrainingRecord(data="discs", pictures=2, preset="quick-stylegan2", steps=1, minutes=1, settings={})
    write_model(tmp_path / "quick", Model(tiny_stylegan2(), Card(training=(record,))), {"other.bias": torch.ones(1)})
    options = {"preset": "finetune-stylegan2", "resolution": 32, "steps": 1}
    assert len(posable.train(red, tmp_path / "run", from_model=tmp_path / "quick", **options).card.training) == 2
    write_model(tmp_path / "classes", Model(tiny_stylegan2(classes=2), Card()))
    with pytest.raises(posable.PosableError, match="without classes"):
        plan_training(red, tmp_path / "other", from_model=tmp_path / "classes")


@pytest.mark.parametrize("kind", ["skip", "resnet", "mobilestylegan"])
@torch.no_grad()
def test_without_its_last_block_a_model_draws_much_the_same_picture(kind):
    origin = load_quietly(checkpoint(kind)).generator if kind == "mobilestylegan" else tiny_stylegan2(0, kind)
    for style, *_ in origin.style_layers()[-3:]:  # random styles would change the colours too much
        style.weight.zero_()
    smaller = type(origin)(find_preset(f"finetune-{origin.family}")[1].networks.config_from(origin, 32))
    smaller.inherit_weights(origin)
    z = torch.randn(4, origin.z_dim, generator=torch.Generator().manual_seed(1))
    wanted = F.avg_pool2d(origin(z), 2)
    assert (smaller(z) - wanted).square().mean() < 0.5 * wanted.var((0, 2, 3)).mean()


@pytest.mark.parametrize(("view_size", "trained"), [(64, {"whole"}), (32, {"whole", "crops"})])
def test_a_large_picture_is_also_judged_on_crops(view_size, trained):
    hp = FinetuneHyperparameters(batch=1, view_size=view_size)
    objective = FinetuneObjective(tiny_stylegan2().place(CPU), hp, CPU, lambda count, _: torch.rand(count, 3, 64, 64))
    changed = changed_by(lambda: objective.train_step(step(0)), objective.aux_networks)
    assert {name.partition(".")[0] for name in changed} == trained
