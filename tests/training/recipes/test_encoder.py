import pytest
import torch
from foreign import checkpoint, load_quietly
from support import REPOSITORY, run_cli_here, write_pictures

import posable
from posable.core.devices import choose_placement
from posable.perception.resnet import ResNetFeatures
from posable.zoo import DEFAULT_MODEL

SOURCE = REPOSITORY / "tests/stored/model-v1/model.safetensors"


def debug(out, steps, source=SOURCE, **options):
    return posable.train_encoder(source, out, preset="debug", steps=steps, **options)


def test_a_short_run_learns_to_read_poses_and_looks(tmp_path):
    before = DEFAULT_MODEL.read_bytes()
    model = posable.train_encoder(None, tmp_path, steps=16)
    truth = model.map(model.z_for(range(8)), 1)
    mean = model.generator.mean_latent()
    resnet = ResNetFeatures(choose_placement("cpu"))
    found = mean + model.encoder(*(resnet.view(model.synthesize(w), model.encoder.size) for w in (truth, mean)))
    errors = [(model.synthesize(w) - model.synthesize(truth)).square().mean() for w in (found, mean)]
    assert errors[0] < 0.8 * errors[1]
    assert model.transformer is not None
    assert DEFAULT_MODEL.read_bytes() == before


def test_resuming_with_real_pictures_is_exact(tmp_path, pictures):
    whole = debug(tmp_path / "whole", 2, data=pictures, mirror=True)
    debug(tmp_path / "halves", 1, data=pictures, mirror=True)
    resumed = debug(tmp_path / "halves", 2, data=pictures)
    torch.testing.assert_close(resumed.encoder.state_dict(), whole.encoder.state_dict(), atol=0, rtol=0)
    assert resumed.card.encoder.data == "generated pairs and discs"
    without = debug(tmp_path / "without", 2)
    assert not torch.equal(without.encoder.out.weight, whole.encoder.out.weight)


def test_a_run_keeps_to_its_pictures(tmp_path, pictures):
    debug(tmp_path / "run", 1, data=pictures)
    for other in (None, write_pictures(tmp_path / "other", 3)):
        with pytest.raises(posable.PosableError, match="began on the pictures in discs"):
            debug(tmp_path / "run", 2, data=other)


@pytest.mark.filterwarnings("ignore::posable.AssumptionWarning")
@pytest.mark.parametrize("case", ["nvidia-sg2-ada-grey", "nvidia-sg3-options", "lcgan", "restyle-e4e"])
def test_any_generator_can_have_one(case, tmp_path, pictures):
    model = debug(tmp_path, 2, checkpoint(case), data=pictures)
    assert model.encoder.config.kind == "compact"
    assert model.encoder.out.weight.any()
    torch.testing.assert_close(model.generator.state_dict(), load_quietly(checkpoint(case)).generator.state_dict())


def test_the_command_makes_one(tmp_path):
    done = run_cli_here("train-encoder", SOURCE, "--out", tmp_path / "own", "--preset", "debug", "--steps", 2)
    assert done.returncode == 0, done.stderr
    assert posable.load(tmp_path / "own").card.encoder.steps == 2
