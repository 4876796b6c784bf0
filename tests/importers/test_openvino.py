"""The trained MobileStyleGAN opens as its author publishes it, and draws what OpenVINO draws."""

import shutil
import sys
import tracemalloc
import zipfile

import pytest
import torch
from foreign import checkpoint, load_quietly, mobilestylegan_wheel, trained_mobilestylegan

import posable
from posable.core.identity import identity_of
from posable.core.model_file import write_model
from posable.importers.mobilestylegan import OPENVINO_FILES, find_in_folder

IDENTITY = (
    "b5272878b75bdfc3eb15ac989233d287f0676feae068efbb33ca5d5091255444",
    "79f5115ad53833fa24a6e64b2e668895178b906ad8965e06a987c5a2b6676088",
)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(mobilestylegan_wheel()) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def files(unpacked, tmp_path):
    """A copy of the four OpenVINO files, to be damaged."""
    return shutil.copytree(unpacked / "random_face/data", tmp_path / "my faces")


def refusal(source):
    with pytest.raises(posable.PosableError, match="my faces") as caught:
        posable.load(source)
    assert len(str(caught.value).splitlines()) <= 2
    return str(caught.value)


def test_the_wheel_draws_what_openvino_draws(unpacked, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # importing its converter would send telemetry
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    mapping, synthesis = (
        openvino.Core().compile_model(unpacked / f"random_face/data/{name}Network.xml", "CPU", options)
        for name in ("Mapping", "Synthesis")
    )
    model = trained_mobilestylegan()
    z = model.z_for([3])
    right = torch.from_numpy(synthesis(mapping(z.numpy())[0])[0])
    assert right.std() > 0.2
    torch.testing.assert_close(model.generate(z, truncation=1), right, atol=5e-4, rtol=0)


def test_the_wheel_its_files_and_a_converted_copy_are_one_model(unpacked, tmp_path):
    model = trained_mobilestylegan()
    write_model(tmp_path / "converted", model)
    loose = load_quietly(unpacked / "random_face/data/MappingNetwork.xml")
    for each in (model, loose, load_quietly(tmp_path / "converted")):
        assert identity_of(each.generator) == IDENTITY
        assert "Non-commercial" in each.card.license
        assert "Belousov" in each.card.credit
    for folder in (unpacked, unpacked / "random_face", unpacked / "random_face/data"):
        assert find_in_folder(folder) == unpacked / "random_face/data/SynthesisNetwork.bin"


@pytest.mark.parametrize("name", OPENVINO_FILES)
def test_a_missing_cut_or_oversized_file_is_refused(files, name):
    other = files / next(each for each in OPENVINO_FILES if each != name)
    with (files / name).open("r+b") as file:
        file.truncate((files / name).stat().st_size // 2)
        assert "cut short" in refusal(files)
        file.truncate(OPENVINO_FILES[name] + 1)
        assert "too large" in refusal(files)
    (files / name).unlink()
    assert f"lacks {name}" in refusal(other)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('<?xml version="1.0" ?>', '<!DOCTYPE net [<!ENTITY a "b">]>', "document type"),
        ('offset="0"', 'offset="-8"', "past the end"),
        ('shape="64, 512"', 'shape="64000, 512000"', "damaged"),
        ('name="m.layers.3.conv1.bias"', 'name="m.layers.3.conv1.gate"', "layers.3.conv1.bias is missing"),
        ('name="m.input.input"', 'name="input"', "unknown architecture"),
    ],
)
def test_a_changed_graph_is_refused(files, old, new, cause):
    graph = files / "SynthesisNetwork.xml"
    graph.write_text(graph.read_text().replace(old, new, 1))
    assert cause in refusal(files)


def test_a_graph_by_itself_and_a_cut_wheel_are_refused(unpacked, tmp_path):
    shutil.copy(unpacked / "random_face/data/SynthesisNetwork.xml", tmp_path / "my faces")
    assert "holds no weights" in refusal(tmp_path / "my faces")
    (tmp_path / "my faces").write_bytes(mobilestylegan_wheel().read_bytes()[:-1000])
    assert "cut short" in refusal(tmp_path / "my faces")


def test_a_wheel_that_unpacks_to_far_more_is_refused_before_memory_is_taken(tmp_path):
    with zipfile.ZipFile(tmp_path / "my faces", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name in OPENVINO_FILES:
            wheel.writestr(name, bytes(1 << 25) if name.endswith(".bin") else b"<net/>")
    tracemalloc.start()
    try:
        assert "claims more data" in refusal(tmp_path / "my faces")
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_checkpoints_own_style_mean_is_not_taken_for_the_average():
    model = load_quietly(checkpoint("mobilestylegan"))
    latents = model.map(model.z_for(range(2000)), truncation=1)
    assert (model.generator.mean_latent() - latents.mean(0)).norm() < 0.1 * latents.std(0).norm()
