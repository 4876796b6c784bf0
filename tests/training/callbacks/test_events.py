import os
import pickle
import sys
import threading

import pytest
from short_runs import assert_same_weights, contents, debug

import posable
from posable.training.callbacks.events import (
    Notice,
    Saved,
    StageEnded,
    StageEvent,
    StageStarted,
    StepTaken,
    TaskProgress,
    TrainingCancelledError,
)


def test_callbacks_hear_everything_and_the_terminal_nothing(pictures, tmp_path, capfd):
    events = []
    debug(pictures, tmp_path, 2, callbacks=[lambda event: events.append(pickle.loads(pickle.dumps(event)))])
    assert capfd.readouterr() == ("", "")
    expected = [(StageStarted, 0), (StepTaken, 1), (StepTaken, 2), (Saved, 2), (StageEnded, 2)]
    assert [(event.stage, type(event), event.step) for event in events if isinstance(event, StageEvent)] == [
        (stage, *each) for stage in ("generator", "transformer", "encoder") for each in expected
    ]
    reading = [event.done for event in events if isinstance(event, TaskProgress) and event.title == "reading pictures"]
    assert reading == list(range(25))
    assert any(isinstance(event, Notice) and event.text.startswith("24 pictures, preset debug") for event in events)
    save = next(event for event in events if isinstance(event, Saved))
    assert (save.progress, save.model) == (1, tmp_path / "model.safetensors")
    assert save.sheets == (tmp_path / "samples.png", tmp_path / "nearest.png")
    assert (save.metrics.keys(), save.losses["discriminator"] > 0) == (
        {"distance", "variety", "pose_motion", "look_motion"},
        True,
    )


def test_cancelling_in_every_stage_saves_and_resumes_exactly(finished, pictures, tmp_path):
    for stage in ("generator", "transformer", "encoder"):
        cancel = threading.Event()

        def cancel_at_step_3(event, stage=stage, cancel=cancel):
            if isinstance(event, StepTaken) and (event.stage, event.step) == (stage, 3):
                cancel.set()

        with pytest.raises(TrainingCancelledError):
            debug(pictures, tmp_path, 20, callbacks=[cancel_at_step_3], cancel=cancel)
        card = posable.load(tmp_path).card
        assert (card.training[-1] if stage == "generator" else getattr(card, stage)).steps == 3
    assert_same_weights(debug(pictures, tmp_path, 20), posable.load(finished))


def test_cancelling_while_the_pictures_are_read_stops_at_once(run, pictures):
    before = contents(run)
    cancel = threading.Event()
    events = []
    with pytest.raises(TrainingCancelledError):
        debug(
            pictures, run, 30, callbacks=[events.append, lambda event: event.done == 2 and cancel.set()], cancel=cancel
        )
    assert [event.done for event in events] == [0, 1, 2, 24]
    assert contents(run) == before


def test_a_closed_pipe_does_not_end_training_from_python(pictures, tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    pipe = os.fdopen(writing, "w")
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "stderr", None)
    assert debug(pictures, tmp_path, 1, only_generator=True).card.training[-1].steps == 1
    with pytest.raises(BrokenPipeError):  # so it did try to print
        pipe.close()
