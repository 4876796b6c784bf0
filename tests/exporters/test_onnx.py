"""Exported files, run by onnxruntime."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from baselines import tiny_eigengan
from foreign import checkpoint, load_quietly
from PIL import Image
from support import REPOSITORY, tiny_model
from typer.testing import CliRunner

import posable
from posable.cli.app import app
from posable.core.card import Card
from posable.core.model_file import write_model
from posable.models.generators.families import FAMILIES
from posable.web.work_folder import WorkFolder

MODELS = {
    "eigengan": lambda: tiny_eigengan(levels=3),
    "lcgan": lambda: tiny_model("paper", levels=3),
    "mobilestylegan": lambda: load_quietly(checkpoint("mobilestylegan")),
    "stylegan2": lambda: load_quietly(checkpoint("nvidia-sg2-resnet")),
    "stylegan3": lambda: load_quietly(checkpoint("nvidia-sg3-options")),
}
WITHOUT_POSABLE = """
import runpy, sys
sys.modules.update(torch=None, posable=None, onnx=None)
runpy.run_path(sys.argv.pop(1))
"""


@pytest.mark.parametrize("family", [name for name, each in FAMILIES.items() if each.__module__.startswith("posable")])
def test_onnxruntime_draws_the_float32_picture_at_any_batch_size(family, tmp_path):
    model = MODELS[family]()
    posable.export_onnx(model, tmp_path / "model.onnx", sliders=[])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert [each.name for each in session.get_inputs()] == ["z", "truncation", *["label"] * bool(model.classes)]
    for count, truncation in ((1, 1.0), (3, 0.5)):
        z = model.z_for(range(count))
        label = torch.arange(count) % model.classes if model.classes else None
        inputs = {"z": z.numpy(), "truncation": np.float32([truncation])}
        (pictures,) = session.run(["image"], inputs if label is None else inputs | {"label": label.numpy()})
        np.testing.assert_allclose(pictures, model.generate(z, truncation, label), atol=1e-3)


def test_the_example_turns_a_slider_that_the_user_named_with_onnxruntime_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_WORK", str(tmp_path / "work"))
    model = replace(tiny_model(levels=3, gated_size=8), card=Card(license="CC0", credit="Zoë"))
    write_model(tmp_path / "model", model)
    editor = posable.Editor(model, seed=7)
    slider = editor.sliders[-1]
    WorkFolder(tmp_path / "work").rename_sliders(model, {slider.name: "Mine"})
    file = tmp_path / "model.onnx"
    assert CliRunner().invoke(app, ["export", str(tmp_path / "model"), "--out", str(file)]).exit_code == 0

    about = onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map
    assert (about["license"], about["credit"]) == ("CC0", "Zoë")
    assert [each["name"] for each in json.loads(about["sliders"])] == [each.name for each in editor.sliders]
    assert str(REPOSITORY).encode() not in file.read_bytes()

    example = [REPOSITORY / "examples/onnx_slider.py", file, "--slider", "Mine"]
    subprocess.run([sys.executable, "-c", WITHOUT_POSABLE, *example], cwd=tmp_path, check=True)
    first, *_, last = np.hsplit(np.asarray(Image.open(tmp_path / "strip.png"), int), 5)
    editor.set_slider(slider.name, editor.slider_values[slider.name] + 2)
    assert np.abs(last - editor.image).max() <= 1 < np.abs(last - first).max()


def test_a_refusal_comes_first_and_spares_the_users_file(cats, tmp_path, monkeypatch):
    (theirs := tmp_path / "theirs.onnx").write_bytes(b"theirs")
    monkeypatch.delattr(torch.onnx, "export")
    with pytest.raises(posable.PosableError, match="did not write"):
        posable.export_onnx(cats, theirs)
    with pytest.raises(posable.PosableError, match=r"end in \.onnx"):
        posable.export_onnx(cats, tmp_path / "cats.safetensors")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(posable.PosableError, match="-m pip install onnxscript"):
        posable.export_onnx(cats, tmp_path / "cats.onnx")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"theirs"]
