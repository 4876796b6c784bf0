import json
import os
import re
import shutil
import signal
import threading
import urllib.request

import pytest
import torch
from support import REPOSITORY, run_cli, running, serving, tiny_model, wait_for_line, write_pictures
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import posable
from posable.core.model_file import read_part, write_model
from posable.data.dataset import Dataset
from posable.data.sources import open_source
from posable.training.pictures import Pictures
from posable.training.presets import AUGMENTING, Augmenting
from posable.training.quick import QuickObjective


def debug(data, out, steps, **options):
    return posable.train(data, out, preset="debug", steps=steps, device="cpu", **options)


def command(data, out, steps):
    return "train", data, "--out", out, "--preset", "debug", "--steps", steps, "--device", "cpu"


def same_weights(a, b):
    ours, theirs = (m.generator.state_dict() | m.transformer.state_dict() | m.encoder.state_dict() for m in (a, b))
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.fixture(scope="module")
def finished(pictures, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "debug"
    debug(pictures, out, 30, license="CC0", credit="Drawn by code.")
    return out


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_leaves_a_model_with_its_provenance_and_no_paths(finished, pictures):
    card = posable.load(finished).card
    (record,) = card.training
    assert (card.license, card.credit) == ("CC0", "Drawn by code.")
    assert (record.data, record.pictures, record.preset, record.steps) == ("discs", 24, "debug", 30)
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
    with running(*command(pictures, tmp_path, 30)) as process:
        wait_for_line(process, f"step 10 .*{during}")
        process.send_signal(stop)
        rest = process.communicate()[0]
    if stop != signal.SIGKILL:
        assert (process.returncode, "Traceback" in rest, "resumes" in rest) == (130, False, True)
    assert same_weights(debug(pictures, tmp_path, 30), posable.load(finished, device="cpu"))
    assert "resuming at step " in capsys.readouterr().out


def test_a_kill_in_the_middle_of_a_save_loses_nothing(finished, pictures, tmp_path):
    for name in (".model.safetensors.partial", ".checkpoint.pt.partial"):
        os.mkfifo(tmp_path / name)  # the save stalls in it
        with (
            running(*command(pictures, tmp_path, 30)) as process,
            (tmp_path / name).open("rb") as pipe,
        ):
            beginning = pipe.read(1000)
            process.kill()
            process.wait()
        (tmp_path / name).unlink()
        (tmp_path / name).write_bytes(beginning)
    with (tmp_path / "log.jsonl").open("a") as log:
        log.write('{"stage": "gener')
    assert same_weights(debug(pictures, tmp_path, 30), posable.load(finished, device="cpu"))
    assert not list(tmp_path.glob("*.partial"))
    assert [*map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no device that is always full")  # noqa: PTH110
def test_a_full_disk_leaves_the_checkpoint_whole_and_says_so(run, pictures):
    before = {name: (run / name).read_bytes() for name in ("checkpoint.pt", "model.safetensors")}
    (run / ".checkpoint.pt.partial").symlink_to("/dev/full")
    result = run_cli(*command(pictures, run, 31))
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 2)
    assert "No space left on device. What was saved before is unchanged.\nFree some space" in result.stderr
    assert {name: (run / name).read_bytes() for name in before} == before


def test_quick_with_augmentation_resumes_to_the_same_weights(tmp_path, monkeypatch):
    few, advance = write_pictures(tmp_path / "few", 2), QuickObjective.advance
    monkeypatch.setattr("posable.training.api._add_networks", lambda *_: None)
    monkeypatch.setattr("posable.data.adaptive._TARGET", -2)
    monkeypatch.setitem(AUGMENTING, "quick", Augmenting(below=3, over=20))
    options = {"steps": 4, "resolution": 32, "device": "cpu"}
    whole = posable.train(few, tmp_path / "whole", **options)

    def interrupted(self, step):
        if step.number == 2:
            signal.raise_signal(signal.SIGTERM)
        return advance(self, step)

    monkeypatch.setattr(QuickObjective, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        posable.train(few, tmp_path / "parts", **options)
    assert torch.load(tmp_path / "parts/checkpoint.pt")["objective"]["augmentation"]["probability"] > 0
    resumed = posable.train(few, tmp_path / "parts", **options)
    torch.testing.assert_close(resumed.generator.state_dict(), whole.generator.state_dict(), atol=0, rtol=0)


def test_a_larger_budget_goes_on_and_a_spent_one_changes_nothing(run, finished, pictures, capsys):
    assert same_weights(posable.train(pictures, run, device="cpu"), posable.load(finished, device="cpu"))
    card = debug(pictures, run, 33).card
    assert (card.training[-1].steps, card.transformer.steps) == (33, 33)
    printed = capsys.readouterr().out
    # The transformer of the earlier generator is not gone on with.
    assert (printed.count("resuming at step 30"), printed.count("resuming the transformer at step 30")) == (2, 1)


def test_a_finished_model_never_loses_its_transformer(run, pictures):
    (run / "transformer-checkpoint.pt").write_bytes(b"cut")
    with pytest.raises(posable.PosableError, match="begin that stage again"):
        posable.train(pictures, run)
    assert posable.load(run).transformer is not None


def test_minutes_end_a_run(pictures, tmp_path):
    (record,) = posable.train(pictures, tmp_path, preset="debug", minutes=0.01).card.training
    assert record.steps >= 1
    assert record.minutes >= 0.01


def test_the_seed_decides_and_the_callers_random_numbers_are_left_alone(pictures, tmp_path):
    state = torch.get_rng_state()
    first, again, other = (debug(pictures, tmp_path / str(n), 2, seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert same_weights(first, again)
    assert not same_weights(first, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seed": 5}, "seed 0, not 5"),
        ({"mirror": True}, "--mirror"),
        ({"resolution": 64}, "--resolution"),
        ({"augment": True}, "--augment"),
        ({"data": 5}, r"other pictures, 24 in discs. Here are 19 missing \(005.png, ...\)"),
        ({"from_model": True}, "--from"),
    ],
)
def test_a_changed_run_is_refused_and_loses_nothing(run, finished, pictures, tmp_path, options, cause):
    before = {file.name: file.read_bytes() for file in run.iterdir()}
    data = write_pictures(tmp_path / "other", 5) if "data" in options else pictures
    options = {name: finished if name == "from_model" else value for name, value in options.items() if name != "data"}
    with pytest.raises(posable.PosableError, match=cause):
        debug(data, run, 40, **options)
    assert {file.name: file.read_bytes() for file in run.iterdir()} == before


def test_other_files_and_lone_models_are_never_overwritten(run, pictures):
    with pytest.raises(posable.PosableError, match="not a run"):
        debug(pictures, pictures, 1)
    (run / "checkpoint.pt").write_bytes(b"cut")
    with pytest.raises(posable.PosableError, match="damaged"):
        debug(pictures, run, 1)
    (run / "checkpoint.pt").unlink()
    with pytest.raises(posable.PosableError, match="--from"):
        debug(pictures, run, 1)


def test_a_run_that_is_going_can_be_edited_but_not_shared(pictures, tmp_path):
    with running(*command(pictures, tmp_path, 10**6)) as process:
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


def test_a_run_can_be_followed_in_its_log_in_tensorboard_and_in_its_report(finished):
    rows = [*map(json.loads, (finished / "log.jsonl").read_text().splitlines())]
    events, page = EventAccumulator(str(finished)).Reload(), (finished / "report.html").read_text()
    for stage, name in (("generator", "discriminator"), ("transformer", "latent_error"), ("encoder", "reconstruction")):
        logged = {row["step"]: row[name] for row in rows if row["stage"] == stage and name in row}
        assert {10, 20, 30} <= logged.keys()
        assert {event.step: event.value for event in events.Scalars(f"{stage}/{name}")} == pytest.approx(logged)
        assert f'aria-label="{name}, last {logged[30]:.3g}"' in page
    weakest = posable.load(finished).generator.geometry.lengths.square().min()
    assert f'aria-label="geometry, last {weakest:.3g}"' in page
    sheets = re.findall('src="(.*?)"', page)
    assert sheets == ["samples.png", "nearest.png", "drags.png", "encodings.png"]
    assert all((finished / name).is_file() for name in sheets)


def test_the_papers_networks_go_on_at_a_higher_resolution(finished, pictures, tmp_path):
    larger, source = debug(pictures, tmp_path, 1, from_model=finished, resolution=64), posable.load(finished)
    assert larger.resolution == 64
    blocks = (model.generator.synthesis.block32.state_dict() for model in (larger, source))
    torch.testing.assert_close(*blocks, atol=0.01, rtol=0)
    before, after = (read_part(run / "model.safetensors", "training")[1] for run in (finished, tmp_path))
    weights = after["discriminator.blocks.1.conv0.weight"], before["discriminator.blocks.0.conv0.weight"]
    torch.testing.assert_close(*weights, atol=0.04, rtol=0)


@pytest.mark.parametrize("family", ["stylegan2", "eigengan"])
def test_other_families_train_on_the_same_loop(tmp_path, monkeypatch, family):
    monkeypatch.setattr("posable.training.api._add_networks", lambda *_: None)
    few = write_pictures(tmp_path / "few", 2)
    first = posable.train(few, tmp_path / "first", preset=f"quick-{family}", steps=2, resolution=32)
    second = posable.train(few, tmp_path / "second", steps=1, from_model=tmp_path / "first")
    assert (second.generator.family, second.generator.config) == (family, first.generator.config)
    latents = second.map(second.z_for(range(500)), truncation=1)
    assert (latents.mean(0) - second.generator.mean_latent()).norm() < 0.15 * latents.std(0).norm()


def test_mirroring_flips_some_pictures(tmp_path):
    dataset = Dataset(open_source(write_pictures(tmp_path, 1)), 32, "crop", tmp_path)
    first, second = (
        Pictures(dataset).drawing(mirror=True, device="cpu")(16, torch.Generator().manual_seed(0)).unique(dim=0)
    )
    assert torch.equal(first, second.flip(2))


def test_quick_trains_resumes_and_goes_on_larger_from_its_model_file_alone(pictures, tmp_path):
    posable.train(pictures, tmp_path / "first", steps=4, credit="Discs.")
    first = posable.train(pictures, tmp_path / "first", steps=5)
    alone = shutil.move(tmp_path / "first/model.safetensors", tmp_path / "alone.safetensors")
    shutil.rmtree(tmp_path / "first")
    second = posable.train(pictures, tmp_path / "second", steps=1, from_model=alone, resolution=128)
    assert (first.resolution, second.resolution, second.card.credit) == (64, 128, "Discs.")
    assert [(record.preset, record.steps) for record in second.card.training] == [("quick", 5), ("quick", 1)]
    torch.testing.assert_close(second.generator.constant, first.generator.constant, atol=0.01, rtol=0)
    before, after = (read_part(path, "training")[1] for path in (alone, tmp_path / "second/model.safetensors"))
    for name in ("coder.geometry.5.weight", "critic.squeeze.weight"):
        torch.testing.assert_close(after[name], before[name], atol=0.005, rtol=0)


def test_a_pose_field_moves_to_the_presets_size_with_its_weights(pictures, tmp_path):
    earlier = tiny_model("compact", levels=5)
    write_model(tmp_path / "earlier", earlier)
    later = posable.train(pictures, tmp_path / "run", steps=1, from_model=tmp_path / "earlier", device="cpu")
    fields = earlier.generator.synthesis.block32.pose, later.generator.synthesis.block64.pose
    torch.testing.assert_close(*(field.amounts.weight for field in fields), atol=0.01, rtol=0)


@pytest.mark.parametrize("version", ["run-v1"])
def test_stored_runs_open_and_resume(tmp_path, capsys, version):
    stored = shutil.copytree(REPOSITORY / "tests/stored" / version, tmp_path / version)
    model = posable.load(stored / "run", device="cpu", precision="float32")
    expected = torch.load(stored / "seed0.pt", weights_only=True)
    torch.testing.assert_close(model.generate(model.z_for([0])), expected, atol=1e-4, rtol=0)
    assert posable.train(stored / "pictures", stored / "run", steps=4).card.training[-1].steps == 4
    assert "resuming at step 3" in capsys.readouterr().out


def test_an_ablated_generator_alone_and_its_later_stages_afterwards(pictures, tmp_path):
    ablated = run_cli(*command(pictures, tmp_path / "a", 2), "--without", "contrast", "--only-generator")
    assert ablated.returncode == 0
    alone, whole = posable.load(tmp_path / "a", device="cpu"), debug(pictures, tmp_path / "b", 2, only_generator=True)
    assert (alone.transformer, alone.encoder) == (None, None)
    assert not torch.equal(alone.generator.constant, whole.generator.constant)
    with pytest.raises(posable.PosableError, match="--without"):
        debug(pictures, tmp_path / "a", 2, without=["spectral"])
    completed = debug(pictures, tmp_path / "a", 2)
    assert torch.equal(completed.generator.constant, alone.generator.constant)
    assert None not in (completed.transformer, completed.encoder)


def test_the_scratch_preset_runs_through_every_stage(pictures, tmp_path):
    model = posable.train(pictures, tmp_path, preset="scratch", steps=2, minutes=1, device="cpu")
    assert (model.resolution, model.generator.config.blocks, model.card.transformer.preset) == (32, "paper", "quick")
