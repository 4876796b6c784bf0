"""Compares the face mesh with published landmarks. ArcFace's weights are not at hand, so only its input is checked."""

import json
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from support import SHARED, draw_picture, needs_shared

import posable
from posable.evaluate.pairs import PairMetrics
from posable.perception.dinov2 import DinoV2
from posable.perception.face_mesh import FaceMesh
from posable.perception.faces import ArcFace, aligned_face, five_points, yaw_of

FACES = SHARED / "data/faces"
PUPILS_AND_MOUTH = [0, 1, 87, 93]
VIEWS = ["left_3quarter", "front", "right_3quarter"]


def mesh(image):
    return FaceMesh().find(np.asarray(image.convert("RGB")))


def write_network(path, *, subtracts):
    """Write an ONNX network that maps a face to its mean colour in -1..1. With `subtracts`, it takes 0..255."""
    values = {
        "half": np.float32([127.5]),
        "scale": np.float32([1 / 127.5]),
        "eye": np.eye(3, dtype="f")[..., None, None],
    }
    steps = [("Sub", "half"), ("Mul", "scale")] * subtracts + [("Conv", "eye"), ("GlobalAveragePool",), ("Flatten",)]
    nodes = [helper.make_node(kind, [f"x{i}", *more], [f"x{i + 1}"]) for i, (kind, *more) in enumerate(steps)]
    ends = [("x0", [1, 3, 112, 112]), (f"x{len(steps)}", [1, 3])]
    first, last = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ends)
    constants = [numpy_helper.from_array(value, name) for name, value in values.items()]
    model = helper.make_model(helper.make_graph(nodes, "colour", first, last, constants))
    path.write_bytes(model.SerializeToString())
    return path


@needs_shared
def test_the_mesh_finds_the_published_points():
    errors = []
    for name, points in json.loads((FACES / "landmarks.json").read_text()).items():
        found = five_points(mesh(Image.open(FACES / name)))[[0, 1, 3, 4]]
        errors.append(np.linalg.norm(found - np.array(points)[PUPILS_AND_MOUTH], axis=1))
    assert np.mean(errors) < 2.5 and np.max(errors) < 4.5  # of 512 px
    assert mesh(draw_picture(0)) is None


@needs_shared
def test_pairs_of_faces_are_aligned_and_measured(tmp_path):
    face = Image.open(FACES / "composite-00.jpg")
    turned = face.rotate(25, Image.Resampling.BICUBIC)
    upright, righted = (aligned_face(image, mesh(image)) for image in (face, turned))
    assert np.abs(upright.astype(float) - righted).mean() < 8
    eyes = five_points(mesh(Image.fromarray(upright)))[:2]
    assert eyes == pytest.approx(np.array([[38.8, 52.2], [74, 52]]), abs=2)
    metrics = PairMetrics(DinoV2("cpu"), FaceMesh(), ArcFace(write_network(tmp_path / "colour.onnx", subtracts=False)))
    first, moved, nobody = map(metrics.read, (face, face.rotate(0, translate=(20, 0)), draw_picture(0)))
    found = metrics.compare(first, moved, (256, 256))
    missed = metrics.compare(first, nobody, (256, 256))
    assert found["landmark_distance"] == pytest.approx(10, abs=0.5)
    assert found["arcface_distance"] < 0.1 and found["same_person"] == found["face_found"] == 1
    assert found["yaw_change"] < 1.5
    assert missed["face_found"] == 0
    assert np.isnan([missed["landmark_distance"], missed["yaw_change"], missed["arcface_distance"]]).all()


@needs_shared
def test_the_yaw_follows_the_side_from_which_a_head_is_seen():
    with zipfile.ZipFile(SHARED / "data/heads-256.zip") as heads:
        views = [min(name for name in heads.namelist() if name.startswith(f"neutral_{view}/")) for view in VIEWS]
        photos = [Image.open(heads.open(name)).convert("RGB") for name in views]
    left, front, right = (yaw_of(mesh(photo)) for photo in photos)
    assert abs(front) < 8 and left * right < 0 and min(abs(left), abs(right)) > 25
    assert yaw_of(mesh(photos[0].rotate(20).resize((128, 128)))) == pytest.approx(left, abs=5)
    metrics = PairMetrics(DinoV2("cpu"), FaceMesh())
    found = metrics.compare(metrics.read(photos[0]), metrics.read(photos[2]), (256, 256))
    assert found["yaw_change"] == pytest.approx(abs(left - right))


@pytest.mark.parametrize("subtracts", [False, True])
def test_arcface_gets_the_range_that_its_file_expects(subtracts, tmp_path):
    arcface = ArcFace(write_network(tmp_path / "colour.onnx", subtracts=subtracts))
    colour = (250, 100, 20)
    vector = arcface(Image.new("RGB", (64, 64), colour), np.random.default_rng(0).uniform(10, 50, (468, 2)))
    expected = np.divide(colour, 127.5) - 1
    assert vector == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)


@pytest.mark.parametrize("contents", [None, b"", b"not a network", b"PK\x05\x06" + bytes(18)])
def test_a_wrong_file_is_answered_with_the_right_ones_source(contents, tmp_path):
    if contents is not None:
        (tmp_path / "file").write_bytes(contents)
    with pytest.raises(posable.PosableError, match="onnx/models"):
        ArcFace(tmp_path / "file")
