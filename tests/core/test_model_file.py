import json
import pickle

import pytest
import safetensors.torch
import torch
from foreign import assert_same, checkpoint, expected
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support import REPOSITORY, tiny_model

import posable
from posable.core.files import replacing
from posable.core.model_file import read_part, write_model
from posable.loading import locate
from posable.models.generators.families import FAMILIES, register_family
from posable.models.generators.lcgan.generator import LCGAN
from posable.zoo import BUNDLED_MODELS


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    write_model(path, tiny_model())
    return path


def reconfigure(**changes):
    return lambda tensors, metadata, header: header["config"].update(changes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors, metadata, header: metadata.update(version="2"), "Upgrade posable"),
        (lambda tensors, metadata, header: metadata.pop("format"), "unknown architecture"),
        (lambda tensors, metadata, header: header.update(family="diffusion"), "unknown kind"),
        (lambda tensors, metadata, header: tensors.pop("generator.constant"), "constant is missing"),
        (lambda tensors, metadata, header: tensors.update({"generator.x": torch.ones(1)}), "x is unknown"),
        (lambda tensors, metadata, header: tensors["generator.constant"].fill_(torch.nan), "not finite"),
        (reconfigure(widths=[8192] * 4), "shape"),
        (reconfigure(widths=[8] * 1000), "widths"),
    ],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_cause(saved, tmp_path, change, cause):
    with safetensors.safe_open(saved, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load(saved.read_bytes())
    header = json.loads(metadata["header"])
    change(tensors, metadata, header)
    safetensors.torch.save_file(tensors, tmp_path / "odd.bin", metadata | {"header": json.dumps(header)})
    with pytest.raises(posable.PosableError, match=rf"odd\.bin.*{cause}"):
        posable.load(tmp_path / "odd.bin")


@pytest.mark.parametrize(
    "claims", [{"input_size": 8192, "waves": 64}, {"mapping": {"z_dim": 1, "widths": [8192]}}], ids=["input", "w"]
)
def test_sizes_that_few_weights_can_claim_are_bounded(claims):
    config = posable.load(checkpoint("nvidia-sg3-options")).generator.config
    with pytest.raises(ValidationError, match="limit"):
        type(config).model_validate(config.model_dump() | claims)


@given(st.data())
def test_a_file_cut_anywhere_is_refused(saved, data):
    whole = saved.read_bytes()
    cut = saved.with_name("cut")
    cut.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(posable.PosableError, match="cut short"):
        posable.load(cut)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "model.safetensors").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(posable.PosableError):
        posable.load(tmp_path)
    assert not (tmp_path / "sprung").exists()


def test_a_loaded_model_outlives_its_file(saved, tmp_path):
    (tmp_path / "copy").write_bytes(saved.read_bytes())
    model = posable.load(tmp_path / "copy")
    before = model.generate(model.z_for([0]))
    (tmp_path / "copy").write_bytes(bytes(saved.stat().st_size))
    assert torch.equal(model.generate(model.z_for([0])), before)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(posable.PosableError, match="No space left"), replacing(path) as file:
        file.write(b"half of the new")
        raise OSError(28, "No space left on device")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"device": "tpu"}, "Choose from"), ({"precision": "half"}, "float32"), ({"source": "hf://owner"}, "incomplete")],
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(posable.PosableError, match=cause):
        posable.load(**options)


def test_a_bundled_model_opens_by_name_and_version_unless_a_file_has_that_name(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("cats@1") == BUNDLED_MODELS["cats@1"]
    with pytest.raises(posable.PosableError, match=r"cats@99.*cats@1"):
        locate("cats@99")
    (tmp_path / "cats@1").write_bytes(saved.read_bytes())
    assert posable.load("cats@1").source == tmp_path / "cats@1"


def test_a_family_name_cannot_be_registered_twice():
    with pytest.raises(ValueError, match="lcgan"):
        register_family(type("Another", (LCGAN,), {}))
    assert FAMILIES["lcgan"] is LCGAN


def test_files_keep_their_stored_names(saved):
    header, tensors = read_part(saved, "generator")
    assert "mapping_rate" in header.config
    assert "synthesis.painter32.conv.weight" in tensors


def test_the_bundled_model_says_where_it_came_from(cats):
    assert "NC" in cats.card.license
    assert "AFHQ" in cats.card.credit
    assert {run.data for run in cats.card.training} == {"cats-256.zip"}


def test_bfloat16_stays_close_to_float32():
    model = posable.load(device="cpu", precision="float32")
    exact = model.generate(model.z_for([0, 1]))
    model.generator.compute_dtype = torch.bfloat16
    error = (model.generate(model.z_for([0, 1])) - exact).square().mean()
    assert 40 < 10 * torch.log10(4 / error) < torch.inf


def test_a_stored_compact_model_draws_what_it_drew():
    stored = REPOSITORY / "tests/stored/model-v1"
    model = posable.load(stored, device="cpu", precision="float32")
    expected = torch.load(stored / "seed0.pt", weights_only=True)
    torch.testing.assert_close(model.generate(model.z_for([0]))[..., ::4, ::4], expected, atol=1e-4, rtol=0)


def test_a_stored_stylegan3_draws_what_its_source_draws():
    model = posable.load(REPOSITORY / "tests/stored/stylegan3-v1.safetensors", device="cpu")
    right = expected("nvidia-sg3-options")
    assert_same(model.generate(right["z"], 0.7, right["label"]), right["image_psi07"])
