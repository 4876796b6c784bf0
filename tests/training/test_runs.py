import shutil
import signal

import pytest
import torch
from support import REPOSITORY, running, tiny_model, wait_for_line, write_pictures

import posable
from posable.core.model_file import read_part, write_model
from posable.data.dataset import Dataset
from posable.data.sources import open_source
from posable.training.paper import PaperObjective
from posable.training.pictures import Pictures


def debug(data, out, steps, **options):
    return posable.train(data, out, preset="debug", steps=steps, device="cpu", **options)


def same_weights(a, b):
    ours, theirs = (model.generator.state_dict() | model.transformer.state_dict() for model in (a, b))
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
    [(signal.SIGKILL, "discriminator"), (signal.SIGINT, ""), (signal.SIGTERM, ""), (signal.SIGKILL, "latent_error")],
)
def test_a_stopped_run_resumes_to_the_same_weights(finished, pictures, tmp_path, capsys, stop, during):
    with running(
        "train", pictures, "--out", tmp_path, "--preset", "debug", "--steps", 30, "--device", "cpu"
    ) as process:
        wait_for_line(process, f"step 10 .*{during}")
        process.send_signal(stop)
        rest = process.communicate()[0]
    if stop != signal.SIGKILL:
        assert (process.returncode, "Traceback" in rest, "resumes" in rest) == (130, False, True)
    assert same_weights(debug(pictures, tmp_path, 30), posable.load(finished, device="cpu"))
    assert "resuming at step " in capsys.readouterr().out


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
        ({"data": 5}, "other pictures"),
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


def test_two_processes_cannot_share_a_folder(pictures, tmp_path):
    with running("train", pictures, "--out", tmp_path, "--preset", "debug", "--steps", 10**6) as process:
        wait_for_line(process, "24 pictures")
        with pytest.raises(posable.PosableError, match="Another process"):
            debug(pictures, tmp_path, 1)


def test_a_diverged_run_keeps_its_last_good_model(run, finished, pictures, monkeypatch):
    monkeypatch.setattr(PaperObjective, "normal", lambda self, step, count: torch.full((count, 16), torch.inf))
    with pytest.raises(posable.PosableError, match="diverged at step 30"):
        debug(pictures, run, 50)
    assert same_weights(posable.load(run), posable.load(finished))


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
