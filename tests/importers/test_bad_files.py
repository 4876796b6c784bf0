"""A file that cannot be used is refused by name and cause, quickly, and nothing in it runs."""

import argparse
import io
import os
import pickle
import struct
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
from foreign import checkpoint, load_quietly, state_dict
from hypothesis import given, settings
from hypothesis import strategies as st

import posable
from posable.importers.containers import opened
from posable.importers.limits import ReadBudget
from posable.importers.weights import read_tensor

ONE_OF_EACH_CONTAINER = ["nvidia-sg2-resnet", "nvidia-sg2-pti-module", "rosinality-converted", "tf-stylegan2"]


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def changed(changes, case="nvidia-sg2-state-dict"):
    return saved({name: value for name, value in (state_dict(case) | changes).items() if value is not None})


def mobile_with(name, value):
    """Return the tiny MobileStyleGAN's checkpoint with one tensor replaced or, for None, removed."""
    path = checkpoint("mobilestylegan")
    budget = ReadBudget(path.stat().st_size)
    with opened(path, budget) as root:
        state = {key: read_tensor(key, stored, budget) for key, stored in root["state_dict"].items()} | {name: value}
    return saved({"state_dict": {key: tensor for key, tensor in state.items() if tensor is not None}})


def view_of_four_numbers(offset, shape, strides):
    storage = torch.zeros(4)._typed_storage()
    return Call(torch._utils._rebuild_tensor_v2, storage, offset, shape, strides, False, {})


def overflowing():
    state = state_dict("rosinality-converted")["g_ema"]
    return {"g_ema": state | {name: value * 1e30 for name, value in state.items() if name.startswith("style")}}


def enormous_picture():
    """Under a megabyte of weights that would draw 8,192 px."""
    state = {name: value for name, value in state_dict("nvidia-sg2-state-dict").items() if "noise" not in name}
    last = {name: value for name, value in state.items() if ".b32." in name}
    width = len(last["synthesis.b32.conv1.bias"])
    for part in ("weight", "affine.weight", "affine.bias"):
        last[f"synthesis.b32.conv0.{part}"] = last[f"synthesis.b32.conv1.{part}"][:width]
    return saved(state | {k.replace("b32", f"b{64 << n}"): v.clone() for n in range(8) for k, v in last.items()})


def refusal(tmp_path, content):
    (tmp_path / "my model.pkl").write_bytes(content)
    with pytest.raises(posable.PosableError, match=r"my model\.pkl") as caught:
        posable.load(tmp_path / "my model.pkl")
    assert len(str(caught.value).splitlines()) <= 2
    return str(caught.value)


@pytest.mark.parametrize(
    "wrap",
    [
        pickle.dumps,
        saved,
        lambda trap: saved({"g_ema": {}, "args": trap}, _use_new_zipfile_serialization=False),
        lambda trap: pickle.dumps({"G_ema": Call(torch.storage._load_from_bytes, pickle.dumps(trap))}),
        lambda trap: pickle.dumps(np.array([trap], object)),
    ],
)
def test_an_unknown_global_is_named_and_not_called(wrap, tmp_path):
    assert "mkdir" in refusal(tmp_path, wrap(Call(os.mkdir, str(tmp_path / "sprung"))))
    assert not (tmp_path / "sprung").exists()


def test_no_module_is_imported_and_embedded_source_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "bait.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    assert "bait.anything" in refusal(tmp_path, b"\x80\x02cbait\nanything\n.")
    assert "bait" not in sys.modules
    original = checkpoint("nvidia-sg2-orig").read_bytes()
    assert b"# source removed" in original
    (tmp_path / "network.pkl").write_bytes(original.replace(b"# source removed", b"import bait #___"))
    assert posable.load(tmp_path / "network.pkl").resolution == 16
    assert "bait" not in sys.modules


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"\xef\xbb\xbf\n<!DOCTYPE html><title>Quota exceeded</title>", "web page"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (lambda: b"\x89PNG" + bytes(range(64)), "not a model file"),
        (lambda: b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "is an XML file"),
        (lambda: zipped({"inner.zip": zipped({"network.pkl": b""})}), "unpack it"),
        (lambda: saved(torch.nn.Linear(2, 2).state_dict()), "unknown architecture: its entries begin with weight"),
        (lambda: pickle.dumps([1, 2]), "no network"),
        (lambda: changed({"synthesis.b8.attention.weight": torch.ones(2)}), "synthesis.b8.attention.weight"),
        (lambda: changed({"synthesis.b8.conv0.bias": None}), "synthesis.b8.conv0.bias is missing"),
        (lambda: changed({"synthesis.b8.conv0.bias": torch.ones(3)}), "synthesis.b8.conv0.bias has the shape [3]"),
        (lambda: changed({"synthesis.b8.conv0.noise_strength": torch.tensor(torch.nan)}), "not finite"),
        (lambda: changed(overflowing(), "rosinality-converted"), "not finite"),
        (lambda: changed({"args": argparse.Namespace(arch="swagan")}, "rosinality-converted"), "SWAGAN"),
        (lambda: mobile_with("student.layers.1.conv2.conv.gate", torch.ones(2)), "layers.1.conv2.conv.gate"),
        (lambda: mobile_with("student.layers.0.conv1.conv.style_inv", torch.ones(5)), "damaged"),
        (lambda: mobile_with("student.layers.1.conv1.conv.weight_dw", None), "is missing"),
        (lambda: checkpoint("tf-stylegan2").read_bytes().replace(b"8x8/ToRGB/", b"ToRGB_lod1"), "first StyleGAN"),
    ],
)
def test_the_cause_is_named(content, cause, tmp_path):
    assert cause in refusal(tmp_path, content())


def test_weights_for_an_enormous_picture_are_refused(tmp_path):
    with pytest.warns(posable.AssumptionWarning):
        assert "4096 px" in refusal(tmp_path, enormous_picture())


@pytest.mark.parametrize(
    "content",
    [
        lambda: b"\x80\x04\x8e" + struct.pack("<Q", 1 << 33) + bytes(32),
        lambda: b"\x80\x02Nr\xff\xff\xff\x7f" + bytes(32),
        lambda: changed({"mapping.w_avg": view_of_four_numbers(0, (1 << 30,), (0,))}),
        lambda: changed({"mapping.w_avg": view_of_four_numbers(0, (24,), (1,))}),
        lambda: changed({"mapping.w_avg": view_of_four_numbers(3, (24,), (-1,))}),
        lambda: zipped({"bomb/data.pkl": bytes(1 << 27)}),
        lambda: (
            b"\x80\x02c_codecs\nencode\nq\x00X\x00\x00\x10\x00"
            + b"a" * (1 << 20)
            + b"X\x06\x00\x00\x00latin1\x86q\x01"
            + b"h\x00h\x01R" * 1000
        ),
    ],
)
def test_sizes_are_checked_before_memory_is_taken(content, tmp_path):
    data = content()
    tracemalloc.start()
    try:
        assert "damaged" in refusal(tmp_path, data)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@given(st.sampled_from(ONE_OF_EACH_CONTAINER), st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(scratch, case, share):
    whole = checkpoint(case).read_bytes()
    assert "cut short" in refusal(scratch, whole[: int(share * len(whole))])


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")))
@given(
    st.sampled_from([*ONE_OF_EACH_CONTAINER, "nvidia-sg3-options", "mobilestylegan"]), st.integers(0), st.integers(1, 4)
)
def test_damage_anywhere_gives_a_model_or_a_refusal(scratch, case, seed, count):
    def damaged(data):
        random = np.random.default_rng(seed)
        data = bytearray(data)
        # Mostly near small integers and references, where a change still parses.
        telling = np.flatnonzero(np.isin(np.frombuffer(data, np.uint8)[:-1], list(b"KMhj"))) + 1
        for _ in range(count):
            place = random.choice(telling) if random.random() < 0.8 else random.integers(len(data))
            data[place] = random.integers(256)
        return bytes(data)

    path = checkpoint(case)
    if zipfile.is_zipfile(path):  # inside the archive, or its checksum would hide the damage from the reader
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        content = zipped({name: damaged(data) if name.endswith(".pkl") else data for name, data in members.items()})
    else:
        content = damaged(path.read_bytes())
    (scratch / "fuzzed").write_bytes(content)
    try:
        model = load_quietly(scratch / "fuzzed")
    except posable.PosableError as error:
        assert "fuzzed" in str(error)
    else:
        picture = model.generate(model.z_for([0]), label=0 if model.classes else None)
        assert picture.shape[:1:-1] == model.size


PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(PLAIN_DATA, st.integers(2, 5), st.sampled_from(["<f4", ">f8", "i2"]), st.permutations(range(3)))
def test_the_reader_agrees_with_pickle(scratch, data, protocol, dtype, axes):
    array = np.arange(24, dtype=dtype).reshape(2, 3, 4).transpose(axes)
    tensor = torch.arange(48.0).view(2, 4, 6).permute(axes)[1:, :, ::2]
    (scratch / "plain").write_bytes(pickle.dumps([data, np.float32(2.5), array, tensor], protocol))
    budget = ReadBudget((scratch / "plain").stat().st_size)
    with opened(scratch / "plain", budget) as (read, scalar, *tensors):
        assert (read, scalar) == (data, 2.5)
        assert [read_tensor("", stored, budget).tolist() for stored in tensors] == [array.tolist(), tensor.tolist()]


@pytest.mark.parametrize(
    ("project", "names"),
    [
        ("stylegan2-pytorch", ["S.net.0.weight", "G.initial_conv.weight", "G.blocks.0.to_noise1.weight"]),
        ("lightweight-gan", ["G.initial_conv.0.weight", "G.layers.0.0.2.weight", "G.out_conv.weight"]),
    ],
)
def test_a_checkpoint_of_lucidrains_is_refused_by_its_projects_name(project, names, tmp_path):
    state = {name: torch.zeros(2, 2) for name in names}
    for stored in ({"GAN": state, "version": "1.9.0"}, state, {name[2:]: value for name, value in state.items()}):
        torch.save(stored, path := tmp_path / "model_150.pt")
        with pytest.raises(posable.PosableError, match=f"checkpoint of lucidrains/{project}, .*\\n.*posable.wrap"):
            posable.load(path)
