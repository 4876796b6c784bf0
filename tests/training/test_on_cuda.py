"""Training and editing on a simulated CUDA device."""

from dataclasses import replace

import pytest
import torch
from simulated_cuda import simulated_cuda
from support import difference, tiny_model, write_pictures

import posable
from posable.core.devices import choose_placement
from posable.core.model_file import write_model
from posable.data.sources import open_source
from posable.training.callbacks.events import RolledBack, StepTaken
from posable.training.config import SaveSchedule
from posable.training.objective import make_step
from posable.training.pictures import read_pictures
from posable.training.recipes.paper.objective import PaperObjective
from posable.training.recipes.paper.spec import PAPER
from posable.training.recipes.registry import find_preset


def test_the_simulation_refuses_and_notes_what_a_card_would():
    with simulated_cuda() as waits:
        ones = torch.ones(2, device="cuda")
        with pytest.raises(RuntimeError, match="same device"):
            ones + torch.ones(2)
        assert ((2 * ones).is_cuda, waits) == (True, [])
        assert (torch.ones(2).to("cuda") + ones).sum().item() == 4
        assert len(waits) == 2


@pytest.mark.parametrize(("preset", "progress"), [("quick", 0.0), ("quick", 0.9), ("debug", 0.0)])
def test_a_step_never_waits_for_the_device(tmp_path, preset, progress):
    recipe, chosen = find_preset(preset)
    pictures = read_pictures(open_source(write_pictures(tmp_path, 2)), (32, 32), "crop", tmp_path)
    generator = tiny_model("compact", gated_size=16) if preset == "quick" else tiny_model("paper")
    with simulated_cuda() as waits:
        placement = choose_placement("cuda")
        objective = recipe.objective(
            generator.generator.requires_grad_().place(placement),
            chosen.hyperparameters.model_copy(update={"augment_over": 100, "batch": 8}),
            placement,
            pictures.sampler(mirror=True, device=placement.device),
        )
        objective.train_step(make_step(0, 0, progress))
        for optimizer in objective.optimizers.values():
            optimizer.param_groups[0]["step"] = 19  # SOAP's next step also renews its bases
        waits.clear()
        for number in (1, 2):
            assert all(loss.is_cuda for loss in objective.train_step(make_step(0, number, progress)).values())
        assert waits == []
    pictures.close()


def test_the_losses_are_read_together_and_a_bad_one_among_them_rolls_back(pictures, tmp_path, monkeypatch):
    monkeypatch.setitem(PAPER.presets, "debug", replace(PAPER.presets["debug"], saves=SaveSchedule(1e9, steps=3)))
    happened = []

    def train_step(objective, step):
        happened.append("step")
        return {"loss": torch.full((), torch.nan if len(happened) == 2 else 1.0, device="cuda")}

    def watch(event):
        if isinstance(event, StepTaken | RolledBack):
            happened.append(event.step if isinstance(event, StepTaken) else f"{event.failed_step} failed")

    monkeypatch.setattr(PaperObjective, "train_step", train_step)
    with simulated_cuda():
        posable.train(
            pictures, tmp_path, preset="debug", steps=3, device="cuda", only_generator=True, callbacks=[watch]
        )
    assert happened == [*["step"] * 3, 1, "1 failed", *["step"] * 3, 1, 2, 3]


def test_a_run_trains_every_stage_on_the_device_and_resumes_on_the_processor(tmp_path):
    few = write_pictures(tmp_path / "few", 2)
    write_model(tmp_path / "tiny", tiny_model(gated_size=16))
    with simulated_cuda():
        model = posable.train(few, tmp_path / "run", from_model=tmp_path / "tiny", steps=2, device="cuda")
        assert (model.generator.device.type, model.card.encoder.steps) == ("cuda", 2)
    resumed = posable.train(few, tmp_path / "run", steps=3, device="cpu", only_generator=True)
    assert resumed.card.training[-1].steps == 3


def test_the_bundled_model_is_dragged_on_the_device():
    with simulated_cuda():
        editor = posable.Editor(posable.load(device="cuda"), seed=7)
        before = editor.image
        assert editor.drag([((141, 183), (131, 183))]).error < 3
        assert editor.latent.is_cuda
        assert difference(editor.image, before) > 1
