import errno
import os
import signal
import subprocess
import sys
import threading
import urllib.request
from dataclasses import replace

import pytest
import torch
from short_runs import assert_same_weights, contents, debug, debug_command, logged, weights_of
from support import running, serving, wait_for_line, write_pictures

import posable
from posable.training.callbacks.events import Saved, StepTaken, TrainingCancelledError
from posable.training.callbacks.progress import TerminalProgress
from posable.training.config import SaveSchedule
from posable.training.recipes.paper.spec import PAPER

KILLED_WHILE_SAVING = """
import os, signal, sys
from posable.cli.app import main

def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(name):
        os.truncate(arguments[0], 1000)
        signal.raise_signal(signal.SIGKILL)

name = sys.argv.pop(1)
sys.addaudithook(kill)
main()
"""


def test_a_run_leaves_a_model_with_its_provenance_and_no_paths(finished, pictures):
    card = posable.load(finished).card
    (record,) = card.training
    assert (card.license, card.credit) == ("CC0", "Drawn by code.")
    assert (record.data, record.pictures, record.preset, record.steps) == ("discs", 24, "debug", 20)
    assert (card.transformer.steps, card.encoder.steps) == (20, 20)
    assert str(pictures.parent) not in card.model_dump_json()
    assert (finished / "samples.png").is_file()


@pytest.mark.parametrize(
    ("stop", "during"),
    [
        (signal.SIGINT, "discriminator"),
        (signal.SIGTERM, "discriminator"),
        (signal.SIGKILL, "latent_error"),
        (signal.SIGKILL, "reconstruction"),
    ],
)
def test_a_stopped_run_resumes_to_the_same_weights(finished, pictures, tmp_path, capsys, stop, during):
    with running(*debug_command(pictures, tmp_path, 20)) as process:
        wait_for_line(process, f"step 10 .*{during}")
        process.send_signal(stop)
        rest = process.communicate()[0]
    if stop != signal.SIGKILL:
        assert (process.returncode, "Traceback" in rest, "resumes" in rest) == (130, False, True)
    assert_same_weights(debug(pictures, tmp_path, 20), posable.load(finished))
    assert "resuming at step " in capsys.readouterr().out
    assert not (tmp_path / "finished").exists()


def test_a_kill_in_the_middle_of_a_save_loses_nothing(finished, pictures, tmp_path):
    for name in ("model.safetensors", "checkpoint.pt"):
        arguments = map(str, debug_command(pictures, tmp_path, 20))
        killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, name, *arguments], timeout=300)
        assert killed.returncode == -signal.SIGKILL
        assert [file.stat().st_size for file in tmp_path.glob(f".{name}.*.partial")] == [1000]
    with (tmp_path / "log.jsonl").open("a") as log:
        log.write('{"stage": "gener')
    (tmp_path / ".model.safetensors.partial").write_text("as version 1 named it")
    (another_programs := tmp_path / ".cat.posable.0123456789abcdef.partial").touch()
    assert_same_weights(debug(pictures, tmp_path, 20), posable.load(finished))
    assert list(tmp_path.glob("*.partial")) == [another_programs]
    assert logged(tmp_path)


def test_a_full_disk_leaves_the_checkpoint_whole_and_says_so(run, pictures, monkeypatch):
    before = {name: (run / name).read_bytes() for name in ("checkpoint.pt", "model.safetensors")}

    def sync(descriptor):
        if os.fstat(descriptor).st_size > len(before["model.safetensors"]):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    advice = r"checkpoint.pt: No space left on device. What was saved before is unchanged.\nFree some space.*$"
    with pytest.raises(posable.PosableError, match=advice):
        debug(pictures, run, 21)
    assert {name: (run / name).read_bytes() for name in before} == before


def test_quick_with_augmentation_resumes_to_the_same_weights(tmp_path, monkeypatch):
    few = write_pictures(tmp_path / "few", 2)
    monkeypatch.setattr("posable.data.adaptive._TARGET", -2)
    options = {"steps": 4, "resolution": 32, "device": "cpu", "only_generator": True}
    whole = posable.train(few, tmp_path / "whole", **options)
    cancel = threading.Event()

    def cancel_in_step_3(event):
        if isinstance(event, StepTaken) and event.step == 3:
            cancel.set()

    with pytest.raises(TrainingCancelledError):
        posable.train(few, tmp_path / "parts", callbacks=[cancel_in_step_3], cancel=cancel, **options)
    checkpoint = torch.load(tmp_path / "parts/checkpoint.pt")
    assert (checkpoint["state"]["step"], checkpoint["objective"]["augmentation"]["probability"] > 0) == (3, True)
    assert_same_weights(posable.train(few, tmp_path / "parts", **options), whole)


def test_minutes_end_a_run(pictures, tmp_path):
    (record,) = posable.train(pictures, tmp_path, preset="debug", minutes=0.01).card.training
    assert record.steps >= 1
    assert record.minutes >= 0.01


@pytest.mark.parametrize("budget", [{"minutes": 1e15}, {"minutes": 1.7e308}, {"steps": 10**400}])
def test_an_endless_budget_trains_and_saves_until_it_is_stopped(pictures, tmp_path, capsys, budget):
    cancel = threading.Event()
    callbacks = [TerminalProgress(), lambda event: isinstance(event, StepTaken) and cancel.set()]
    with pytest.raises(TrainingCancelledError):
        posable.train(pictures, tmp_path, preset="debug", callbacks=callbacks, cancel=cancel, **budget)
    assert "step 1 (0%) saved, more than a year left" in capsys.readouterr().out
    assert posable.load(tmp_path).card.training[-1].steps == 1
    assert [file.name for file in tmp_path.glob("*.png")] == ["samples.png"]


def test_the_first_samples_come_sooner_than_later_saves(pictures, tmp_path, monkeypatch):
    saves = SaveSchedule(seconds=1e9, first_seconds=0)
    monkeypatch.setitem(PAPER.presets, "debug", replace(PAPER.presets["debug"], saves=saves))
    events = []
    debug(pictures, tmp_path, 3, only_generator=True, callbacks=[events.append])
    assert [(event.step, event.sheets[0].name) for event in events if isinstance(event, Saved)] == [
        (1, "samples.png"),
        (3, "samples.png"),
    ]


def test_the_least_budget_takes_one_step_of_each_stage(pictures, tmp_path):
    saves = []
    posable.train(pictures, tmp_path, preset="debug", minutes=5e-324, callbacks=[saves.append])
    assert [event.step for event in saves if isinstance(event, Saved)] == [1, 1, 1]


def test_the_seed_decides_and_the_callers_random_numbers_are_left_alone(pictures, tmp_path):
    state = torch.get_rng_state()
    first, again, other = (debug(pictures, tmp_path / str(n), 2, seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert_same_weights(first, again)
    for network, weights in weights_of(other).items():
        assert not all(map(torch.equal, weights.values(), weights_of(first)[network].values()))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seed": 5}, "seed 0, not 5"),
        ({"mirror": True}, "--mirror"),
        ({"resolution": 64}, "--resolution"),
        ({"augment": True}, "--augment"),
        ({"without": ["spectral"]}, "--without"),
        ({"data": 5}, r"other pictures, 24 in discs. Here are 19 missing \(005.png, ...\)"),
        ({"from_model": True}, "--from"),
    ],
)
def test_a_changed_run_is_refused_and_loses_nothing(run, finished, pictures, tmp_path, options, cause):
    before = contents(run)
    data = write_pictures(tmp_path / "other", 5) if "data" in options else pictures
    options = {name: finished if name == "from_model" else value for name, value in options.items() if name != "data"}
    with pytest.raises(posable.PosableError, match=cause):
        debug(data, run, 40, **options)
    assert contents(run) == before


def test_a_run_that_is_going_can_be_edited_but_not_shared(pictures, tmp_path):
    with running(*debug_command(pictures, tmp_path, 10**6)) as process:
        wait_for_line(process, "step 10 ")
        with pytest.raises(posable.PosableError, match="Another process"):
            debug(pictures, tmp_path, 1)
        threading.Thread(target=process.stdout.read, daemon=True).start()  # or its lines would fill the pipe
        with serving(tmp_path) as address:
            assert "<canvas" in urllib.request.urlopen(address).read().decode()
        steps = set()
        while len(steps) < 2:  # through at least one save
            model = posable.load(tmp_path)
            steps.add(model.card.training[-1].steps)
            assert process.poll() is None
        assert posable.Editor(model).image.size == (32, 32)


def test_an_ablated_generator_alone_and_its_later_stages_afterwards(pictures, tmp_path):
    alone = debug(pictures, tmp_path / "a", 2, without=["contrast"], only_generator=True)
    whole = debug(pictures, tmp_path / "b", 2, only_generator=True)
    assert (alone.transformer, alone.encoder) == (None, None)
    assert not torch.equal(alone.generator.constant, whole.generator.constant)
    completed = debug(pictures, tmp_path / "a", 2)
    assert torch.equal(completed.generator.constant, alone.generator.constant)
    assert None not in (completed.transformer, completed.encoder)
