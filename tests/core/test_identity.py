"""A model's identity changes with what the model draws, and with nothing else."""

import copy
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from baselines import tiny_eigengan
from foreign import checkpoint, load_quietly, state_dict
from support import REPOSITORY, tiny_model

from posable.core.card import Card
from posable.core.identity import compute_identity, convolution_digest, identity_of
from posable.core.model_file import write_model
from posable.training.balancing import balanced

STORED = REPOSITORY / "tests/stored"
PINNED = json.loads((STORED / "identities.json").read_text())
MODELS = {
    "paper": lambda: tiny_model("paper", levels=3),
    "compact": lambda: tiny_model("compact"),
    "eigengan": tiny_eigengan,
    "authors-lcgan": lambda: load_quietly(checkpoint("lcgan")),
    "stylegan2": lambda: load_quietly(checkpoint("nvidia-sg2-resnet")),
    "mobilestylegan": lambda: load_quietly(checkpoint("mobilestylegan")),
    "stylegan3": lambda: load_quietly(checkpoint("nvidia-sg3-options")),
}


@pytest.fixture
def bare_rosinality(tmp_path):
    """A file with no noise maps and no average w, so that the importer computes both."""
    state = state_dict("rosinality-converted")["g_ema"]
    torch.save({"g_ema": {name: value for name, value in state.items() if "noises" not in name}}, tmp_path / "old.pt")
    return tmp_path / "old.pt"


@pytest.mark.parametrize("name", PINNED)
def test_stored_samples_and_their_converted_copies_keep_their_hashes(name, tmp_path):
    model = load_quietly(STORED / name)
    write_model(tmp_path / "copy", replace(model, card=Card(credit="someone"), transformer=None, encoder=None))
    for generator in (model.generator, load_quietly(tmp_path / "copy").generator):
        assert identity_of(generator)._asdict() | {"convolutions": convolution_digest(generator)} == PINNED[name]


@pytest.mark.parametrize("name", MODELS)
def test_each_tensor_is_in_the_hash_of_what_it_changes(name):
    model = MODELS[name]()
    generator = model.generator
    z = model.z_for([0])
    label = 0 if model.classes else None
    latent = model.map(z, label=label)
    picture = model.synthesize(latent)
    identity = compute_identity(generator)
    for key, tensor in generator.state_dict().items():
        original = tensor.clone()
        tensor += 0.25
        changed = compute_identity(generator)
        if changed.picture == identity.picture:
            assert changed.seeds != identity.seeds, key
            assert torch.equal(model.synthesize(latent), picture), key
        else:
            assert changed.seeds == identity.seeds, key
            assert torch.equal(model.map(z, label=label), latent), key
        tensor.copy_(original)
    assert compute_identity(generator) == identity


@pytest.mark.parametrize("name", MODELS)
def test_each_setting_is_in_one_hash(name):
    generator = MODELS[name]().generator
    config = generator.config
    identity = compute_identity(generator)
    for field in type(config).model_fields:
        generator.config = config.model_copy(update={field: another(getattr(config, field))})
        changed = compute_identity(generator)
        is_of_mapping = "mapping" in field or field in ("stored_centre", "axes", "noise_rows")
        assert (changed.seeds != identity.seeds) == is_of_mapping, field
        assert (changed.picture != identity.picture) != is_of_mapping, field


def another(value):
    """Return a setting of the same type that differs in one place."""
    match value:
        case bool():
            return not value
        case None:
            return 1.0
        case int() | float():
            return value + 1
        case str():
            return value + "2"
        case tuple():
            return (*value[:-1], another(value[-1]))
    field = next(iter(type(value).model_fields))
    return value.model_copy(update={field: another(getattr(value, field))})


def test_a_later_setting_with_a_default_changes_nothing():
    generator = tiny_model().generator
    identity = compute_identity(generator)

    class Later(type(generator.config), frozen=True):
        sharpness: float = 1.0

    generator.config = Later(**generator.config.model_dump())
    assert compute_identity(generator) == identity


def test_balancing_changes_only_the_seeds():
    model = tiny_model()
    before = identity_of(model.generator)
    after = identity_of(balanced(model, 20).generator)
    assert after.picture == before.picture
    assert after.seeds != before.seeds


def test_computed_noise_and_averages_count_once_they_are_changed(bare_rosinality):
    generator = load_quietly(bare_rosinality).generator
    identity = identity_of(generator)
    for name in generator.derived_tensors():
        other = copy.deepcopy(generator)
        other.get_buffer(name).add_(0.01)
        assert identity_of(other) != identity, name
    assert len(generator.derived_tensors()) == 2 * len(generator.stages)


def test_a_processor_without_vector_instructions_gives_the_same_identities(bare_rosinality):
    paths = [bare_rosinality, checkpoint("lcgan"), checkpoint("nvidia-sg3-state-dict"), checkpoint("tf-stylegan2")]
    script = (
        "import sys, posable; from posable.core.identity import identity_of\n"
        "for path in sys.argv[1:]: print(*identity_of(posable.load(path, device='cpu').generator))"
    )
    plain = os.environ | {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
    result = subprocess.run(
        [sys.executable, "-c", script, *paths], env=plain, capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == [digest for path in paths for digest in identity_of(load_quietly(path).generator)]


def test_a_model_knows_its_file_and_is_written_the_same_every_time(tmp_path):
    model = load_quietly(STORED / "transformer-run-v1")
    assert model.source == STORED / "transformer-run-v1/model.safetensors"
    written = set()
    for _ in range(8):
        write_model(tmp_path / "copy", model)
        written.add((tmp_path / "copy").read_bytes())
        model = load_quietly(tmp_path / "copy")
    assert len(written) == 1
