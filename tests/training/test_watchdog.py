import json
from contextlib import closing, contextmanager

import pytest
import torch
from support import tiny_model
from torch.optim.optimizer import register_optimizer_step_pre_hook

import posable
from posable.core.devices import choose_placement
from posable.core.pictures import to_images
from posable.data.sources import open_source
from posable.models.encoder.compact import CompactEncoder
from posable.models.transformer.config import TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer
from posable.training.encoder import EncoderObjective, EncoderRecipe
from posable.training.keeping import Keeper, Product
from posable.training.loop import make_step
from posable.training.paper import PaperObjective
from posable.training.pictures import read_pictures
from posable.training.presets import ENCODER_PRESETS, PRESETS, TRANSFORMER_PRESETS, build_objective
from posable.training.quick import QuickRecipe
from posable.training.review import Reviewer, compare
from posable.training.run_folder import Position, RunFolder
from posable.training.transformer import TransformerObjective, TransformerRecipe
from posable.training.watchdog import Watchdog

CPU = choose_placement("cpu", "float32")


def logged(run):
    return [*map(json.loads, (run / "log.jsonl").read_text().splitlines())]


def poison(monkeypatch, kind, when):
    """A weight stops being a number at the end of these steps."""
    advance = kind.advance

    def poisoned(self, step):
        losses = advance(self, step)
        if when(step.number, step.key[1]):
            next(next(iter(self.parts().values())).parameters()).detach().fill_(torch.nan)
        return losses

    monkeypatch.setattr(kind, "advance", poisoned)


def test_every_trainer_goes_back_and_finishes(pictures, tmp_path, monkeypatch, capsys):
    # The first shows in the next step's losses, and the second only when it is about to be saved.
    for kind in (PaperObjective, TransformerObjective, EncoderObjective):
        poison(monkeypatch, kind, lambda number, rollbacks: (number, rollbacks) in ((0, 0), (10, 1)))
    card = posable.train(pictures, tmp_path, preset="debug", steps=11).card
    assert (card.training[-1].steps, card.transformer.steps, card.encoder.steps) == (11, 11, 11)
    printed = capsys.readouterr().out
    assert printed.count("at step 1. Going back to step 0 with other random numbers (1 of 3)") == 3
    assert printed.count("at step 11. Going back to step 10 with other random numbers (1 of 3)") == 3
    assert (tmp_path / "report.html").read_text().count("Going back") == 6


def test_a_run_that_keeps_diverging_stops_with_advice_and_its_last_good_model(pictures, tmp_path, monkeypatch, capsys):
    poison(monkeypatch, PaperObjective, lambda number, _: number == 10)
    with pytest.raises(posable.PosableError, match=r"(?s)diverged at step 11.*--from \S*best.safetensors"):
        posable.train(pictures, tmp_path, preset="debug", steps=50)
    assert capsys.readouterr().out.count("Going back") == 3
    assert posable.load(tmp_path).card.training[-1].steps == 10
    assert max(row["step"] for row in logged(tmp_path)) == 10


@pytest.fixture(scope="module")
def own_pictures(tmp_path_factory):
    """Drawn by `tiny_model` itself."""
    folder, model = tmp_path_factory.mktemp("own"), tiny_model()
    for seed, image in enumerate(to_images(model.generate(model.z_for(range(70)), truncation=1).flip(3))):
        image.save(folder / f"{seed:02d}.png")
    with closing(read_pictures(open_source(folder), 32, "crop", folder)) as pictures:
        yield pictures


def test_a_collapse_is_reported_once_the_best_is_kept_and_old_models_are_pruned(own_pictures, tmp_path, capsys):
    model, folder = tiny_model(), RunFolder(tmp_path / "<b>run")
    reviewer = Reviewer(model, own_pictures, CPU, mirror=False)
    keeper = Keeper(folder, "generator", Product(lambda _: model, dict, lambda _: {}, reviewer.figures, "distance"), 1)
    good = model.generator.appearance.lengths.clone()
    for step in (1, 2, 3, 4, 5, 8):
        keeper.keep(Position(step), step / 10, in_haste=False)
        (folder.path / "model.safetensors").unlink()
        model.generator.appearance.lengths.mul_(0.02)
        model.generator.geometry.lengths.mul_(0.02)
    assert capsys.readouterr().out.count("collapsing into a few pictures") == 1
    page = (folder.path / "report.html").read_text()
    assert ("collapsing into" in page, "<b>" in page) == (True, False)
    assert torch.equal(posable.load(folder.path / "best.safetensors").generator.appearance.lengths.cpu(), good)
    assert sorted(int(file.stem[-7:]) for file in folder.path.glob("snapshot-*")) == [3, 5, 8]


def test_a_few_very_different_pictures_are_no_variety():
    real, good = torch.randn(2, 64, 20, generator=torch.Generator().manual_seed(0))
    assert compare(good, real)["variety"] == pytest.approx(1, abs=0.1)
    assert compare(good[:4].repeat(16, 1), real)["variety"] < 0.01
    assert compare(good, real)["distance"] < compare(good + 1, real)["distance"] / 5
    assert compare(good, real[:1]).keys() == {"distance"}


def test_a_copied_picture_stands_next_to_its_sample_even_if_mirrored(own_pictures):
    sheet = Reviewer(tiny_model(), own_pictures, CPU, mirror=True).sheets(last=False)["nearest.png"]
    sample, nearest, second = (torch.tensor([*sheet.crop((x, 0, x + 32, sheet.height)).tobytes()]) for x in (0, 34, 68))
    assert (sample - nearest).abs().max() <= 1 < (sample - second).abs().max()


@contextmanager
def memory_of(limit):
    """What autograd keeps for the backward pass must fit in so many bytes. Yields what it held, over time."""
    held = [0]

    class Kept:
        def __init__(self, tensor):
            self.tensor, self.size = tensor.detach(), tensor.nbytes * (tensor.grad_fn is not None)
            held.append(held[-1] + self.size)
            if held[-1] > limit:
                raise torch.OutOfMemoryError

        def __del__(self):
            held.append(held[-1] - self.size)

    with torch.autograd.graph.saved_tensors_hooks(Kept, lambda kept: kept.tensor):
        yield held


def draw(count, random):
    return torch.rand(count, 3, 32, 32, generator=random)


def build(trainer):
    model = tiny_model()
    if trainer == "paper":
        return build_objective(PRESETS["debug"].generator(32), PRESETS["debug"].recipe, CPU, draw)
    if trainer == "quick":
        return build_objective(model.generator.config, QuickRecipe(warm_until=0), CPU, draw)
    if trainer == "encoder":
        encoder = CompactEncoder(ENCODER_PRESETS["debug"].network, model.generator)
        objective = EncoderObjective(model, encoder, EncoderRecipe(generated=4, real=2), draw)
        objective.prepare()
        return objective
    sizes = TRANSFORMER_PRESETS["debug"].architecture.model_dump() | sizes_for(model.generator, 16)
    return TransformerObjective(model, LatentTransformer(TransformerConfig(**sizes)), TransformerRecipe(batch=4))


@pytest.mark.parametrize("trainer", ["paper", "quick", "transformer", "encoder"])
def test_running_out_of_memory_falls_back_to_adding_up_gradients(trainer, capsys):
    def first_step(limit):
        objective, gradients = build(trainer), []

        def note(optimizer, *_):
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            gradients.append(torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None]))

        with memory_of(limit) as held, register_optimizer_step_pre_hook(note):
            objective.advance(make_step(0, 0))
        return objective.passes, max(held), gradients

    passes, peak, whole = first_step(torch.inf)
    more_passes, _, added = first_step(0.9 * peak)
    assert (passes, more_passes, len(added)) == (1, 2, len(whole))
    assert "taken in 2 passes" in capsys.readouterr().err
    for ours, theirs in zip(added, whole, strict=True):
        # Quick draws other pictures for its new passes.
        assert (ours - theirs).norm() < (3 if trainer == "quick" else 0.01) * theirs.norm()


def test_too_little_memory_for_anything_is_a_plain_error(pictures, tmp_path):
    with memory_of(1000), pytest.raises(posable.PosableError, match="ran out of memory"):
        posable.train(pictures, tmp_path, preset="debug", steps=1)
    assert not (tmp_path / "checkpoint.pt").exists()


def test_a_transformer_that_has_learned_nothing_is_named(tmp_path, capsys):
    posable.train_transformer(None, tmp_path, preset="debug", steps=1, device="cpu")
    assert "learned next to nothing" in "".join(capsys.readouterr())
    assert Watchdog(None).about_transformer(0.6) is None
