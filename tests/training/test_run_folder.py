"""A run folder keeps every finished model, changes only when there is work to do, and spares the user's files."""

import json
import shutil
import threading
from functools import partial

import pytest
from short_runs import assert_same_weights, contents, debug, finished_models
from support import REPOSITORY, draw_picture

import posable
from posable.training.callbacks.events import Notice, StepTaken, TrainingCancelledError

SOURCE = REPOSITORY / "tests/stored/model-v1/model.safetensors"


@pytest.mark.parametrize(
    "options",
    [{}, {"steps": 20}, {"steps": 5}, {"steps": 20, "only_generator": True}, {"license": "CC0", "preset": "debug"}],
)
def test_repeating_a_finished_command_changes_nothing(run, finished, pictures, options):
    before = contents(run)
    assert_same_weights(posable.train(pictures, run, **options), posable.load(finished))
    assert contents(run) == before


def test_an_upgrade_that_splits_the_minutes_otherwise_changes_nothing(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("posable.training.planning._LATER_STAGE_FRACTION", 0.3)
    posable.train(pictures, tmp_path, preset="debug", minutes=0.01)
    settings = json.loads((tmp_path / "posable-run.json").read_text())
    minutes = [budget["minutes"] for budget in (settings["budget"], *settings["later_budgets"].values())]
    assert minutes == pytest.approx([0.004, 0.003, 0.003])
    before = contents(tmp_path)
    for fraction in (0.01, 0.49):
        monkeypatch.setattr("posable.training.planning._LATER_STAGE_FRACTION", fraction)
        posable.train(pictures, tmp_path, preset="debug", minutes=0.01)
    assert contents(tmp_path) == before


def test_training_further_keeps_each_finished_model_whole(run, pictures, capsys):
    earlier = []
    for steps in (21, 22):
        earlier.append((run / "model.safetensors").read_bytes())
        card = debug(pictures, run, steps).card
        assert (card.training[-1].steps, card.transformer.steps, card.encoder.steps) == (steps,) * 3
        assert finished_models(run) == sorted(earlier)
    printed = capsys.readouterr().out
    assert "resuming at step 20" in printed
    assert "resuming the transformer" not in printed  # that of the earlier generator does not fit


def test_an_interrupted_extension_keeps_the_finished_model_and_no_other(run, pictures):
    before = (run / "model.safetensors").read_bytes()
    cancel = threading.Event()
    with pytest.raises(TrainingCancelledError):
        debug(pictures, run, 23, cancel=cancel, callbacks=[lambda event: isinstance(event, StepTaken) and cancel.set()])
    assert posable.train(pictures, run).card.encoder.steps == 23
    assert finished_models(run) == [before]


@pytest.mark.parametrize("trainer", [posable.train_transformer, posable.train_encoder])
def test_the_other_trainers_also_repeat_without_change_and_keep_finished_models(trainer, tmp_path):
    train = partial(trainer, SOURCE, tmp_path, preset="debug")
    train(steps=1)
    before = contents(tmp_path)
    first = (tmp_path / "model.safetensors").read_bytes()
    train(steps=1)
    train()
    assert contents(tmp_path) == before
    train(steps=2)
    assert finished_models(tmp_path) == [first] != [(tmp_path / "model.safetensors").read_bytes()]


def test_new_terms_change_no_weight_and_keep_the_earlier_file(run, finished, pictures):
    model = posable.train(pictures, run, credit="Someone else.", only_generator=True)
    assert (model.card.license, model.card.credit) == ("CC0", "Someone else.")
    assert_same_weights(model, posable.load(finished))
    assert finished_models(run) == [(finished / "model.safetensors").read_bytes()]
    before = contents(run)
    posable.train(pictures, run, credit="Someone else.")
    assert contents(run) == before


def test_a_deleted_model_is_written_again_from_the_checkpoints(run, finished, pictures):
    (run / "model.safetensors").unlink()
    assert_same_weights(posable.train(pictures, run), posable.load(finished))


def test_a_from_run_resumes_after_its_source_was_trained_further(run, pictures, tmp_path):
    debug(pictures, tmp_path / "child", 1, from_model=run, only_generator=True)
    debug(pictures, run, 21, only_generator=True)
    assert debug(pictures, tmp_path / "child", 2, from_model=run, only_generator=True).card.training[-1].steps == 2


def test_a_damaged_later_stage_costs_no_model(run, finished, pictures):
    (run / "transformer-run.json").write_text("{")
    with pytest.raises(posable.PosableError, match="begin that stage again"):
        posable.train(pictures, run)
    assert (run / "model.safetensors").read_bytes() == (finished / "model.safetensors").read_bytes()
    (run / "transformer-checkpoint.pt").unlink()
    assert_same_weights(posable.train(pictures, run), posable.load(finished))


def test_other_folders_and_lone_models_are_never_overwritten(run, pictures, tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/.lock").write_text("another program's")
    for folder in (pictures, tmp_path / "hidden"):
        with pytest.raises(posable.PosableError, match="not a run"):
            debug(pictures, folder, 1)
    (run / "checkpoint.pt").write_bytes(b"cut")
    with pytest.raises(posable.PosableError, match="damaged"):
        debug(pictures, run, 21)
    (run / "checkpoint.pt").unlink()
    with pytest.raises(posable.PosableError, match="--from"):
        debug(pictures, run, 1)
    (run / "model.safetensors").unlink()
    before = contents(run)
    with pytest.raises(posable.PosableError, match="is the source"):
        debug(pictures, run, 1, from_model=run / "best.safetensors")
    assert contents(run) == before


def test_the_users_files_in_a_run_are_neither_replaced_nor_deleted(run, finished, pictures):
    draw_picture(0).save(run / "samples.png")
    (run / "report.html").write_text("My notes")
    for name in ("best", *(f"snapshot-000000{step}" for step in range(3))):
        shutil.copy(SOURCE, run / f"{name}.safetensors")
    (run / "snapshot-0000020.safetensors").unlink()
    theirs = {name: content for name, content in contents(run).items() if content != contents(finished).get(name)}
    events = []
    debug(pictures, run, 21, only_generator=True, callbacks=[events.append])
    assert len(theirs) == 6
    assert theirs.items() <= contents(run).items()
    assert (run / "nearest.png").read_bytes() != (finished / "nearest.png").read_bytes()
    assert sum(isinstance(event, Notice) and "samples.png is not as training" in event.text for event in events) == 1
    (run / "model.safetensors").write_text("My weights")
    with pytest.raises(posable.PosableError, match="posable did not write"):
        debug(pictures, run, 22)
    assert (run / "model.safetensors").read_text() == "My weights"
