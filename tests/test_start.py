"""What a start leaves out, which is what makes it quick. benchmarks/page/start.py times it."""

import subprocess
import sys

import torch
from support import tiny_model

import posable
from posable.photo.finding import find_subjects
from posable.photo.source import open_photo
from posable.pose.space import measure_pose_space

PROGRAM = """
import sys
import posable, posable.cli.app, posable.web.server, posable.training.api
import posable.evaluate.drag, posable.evaluate.inversion, posable.evaluate.transformer
posable.Editor(posable.load()).image
print(*sys.modules)
"""


def test_heavy_libraries_are_loaded_only_where_they_are_used():
    loaded = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    heavy = {"matplotlib", "onnxscript", "tensorboard", "timm", "torch._dynamo", "torchmetrics", "torchvision"}
    heavy |= {"transformers"}
    assert "torch" in loaded
    assert not heavy.intersection(loaded)


def test_a_second_start_measures_nothing_and_finds_the_same(photo, tmp_path, monkeypatch):
    monkeypatch.setenv("POSABLE_CACHE", str(tmp_path))

    def start(model):
        pictures = []
        counting = model.generator.synthesis["block8"].register_forward_hook(lambda *_: pictures.append(1))
        list(measure_pose_space(model.generator))
        editor = posable.Editor(model)
        found = editor.sliders, find_subjects(model.generator, open_photo(photo), guess=True)
        counting.remove()
        editor.drag([((8, 8), (9, 8))])
        return len(pictures), found, editor.latent

    first, second = (start(tiny_model(levels=3)) for _ in range(2))
    assert first[0] > second[0] == 0
    assert first[1] == second[1]
    assert torch.equal(first[2], second[2])

    retrained = tiny_model(levels=3)
    retrained.generator.constant.neg_()
    assert start(retrained)[0] == first[0]
