"""Latents from other programs, and for them."""

import io
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from foreign import checkpoint, expected, load_quietly, trained_mobilestylegan
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import SHARED, needs_shared, tiny_model
from typer.testing import CliRunner

import posable
from posable.cli.app import app
from posable.core.pictures import to_images
from posable.zoo import DEFAULT_MODEL

CASE = "nvidia-sg2-state-dict"
WRITERS = {
    "projected_w.npz": lambda path, w: np.savez(path, w=w),
    "compressed.npz": lambda path, w: np.savez_compressed(path, noise=np.zeros(3), dlatents=w),
    "unnamed.npz": lambda path, w: np.savez(path, w),
    "rows.npy": lambda path, w: np.save(path, np.asfortranarray(w[0].astype(">f8"))),
    "pivot.pt": lambda path, w: torch.save(torch.tensor(w, requires_grad=True), path),
    "old.pt": lambda path, w: torch.save({"latent": torch.tensor(w[0])}, path, _use_new_zipfile_serialization=False),
    "projected.pt": lambda path, w: torch.save({"a.png": {"latent": torch.tensor(w[0]), "noise": []}}, path),
    "w.safetensors": lambda path, w: safetensors.torch.save_file({"w": torch.tensor(w)}, path),
}


@pytest.fixture(scope="module")
def model():
    return load_quietly(checkpoint(CASE))


@pytest.fixture(scope="module")
def w():
    """The latents [N, rows, w_dim] from which NVIDIA's code drew the expected pictures."""
    return expected(CASE)["w"].numpy()


def assert_shows(image, picture):
    assert np.abs(np.asarray(image, int) - to_images(picture[None])[0]).max() <= 1


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_file_opens_as_nvidia_drew_it_and_is_no_model(model, w, name, tmp_path):
    WRITERS[name](tmp_path / name, w[:1])
    editor = posable.Editor(model, latent=tmp_path / name)
    assert_shows(editor.image, expected(CASE)["image"][0])
    assert editor.history == ["Latent"]
    with pytest.raises(posable.PosableError, match="is a latent, not a model"):
        posable.load(tmp_path / name)


@needs_shared
@pytest.mark.parametrize("name", ["projected_w.npz", "w_pivot.pt", "w_rows.npy"])
def test_the_reported_files(name):
    editor = posable.Editor(load_quietly(checkpoint("nvidia-sg2-ada")), latent=SHARED / "reported" / name)
    assert_shows(editor.image, expected("nvidia-sg2-ada")["image"][0])


@needs_shared
def test_the_reported_projection_and_teachers_latent():
    model = load_quietly(checkpoint("rosinality-converted"))
    editor = posable.Editor(model, latent=SHARED / "reported/projector-result.pt")
    assert_shows(editor.image, expected("rosinality-converted")["image_w_plus"][0])
    mobile = trained_mobilestylegan()
    with pytest.warns(posable.AssumptionWarning, match="18 rows"):
        latent = posable.read_latents(SHARED / "reported/ffhq-18-rows.npy", mobile)
    torch.testing.assert_close(latent, mobile.map(mobile.z_for([3]), 0.7), atol=1e-3, rtol=0)


def test_mobilestylegan_takes_the_first_rows_of_its_teachers_latents():
    teachers = torch.randn(2, 18, 512, generator=torch.Generator().manual_seed(0))
    with pytest.warns(posable.AssumptionWarning, match="last two rows"):
        assert torch.equal(posable.read_latents(teachers, trained_mobilestylegan()), teachers[:, :16].flatten(1))


def test_a_projection_of_several_pictures_gives_a_latent_for_each(model, w, tmp_path):
    rows = torch.tensor(w[:2, 0])
    torch.save({f"{index}.png": {"latent": row} for index, row in enumerate(rows)}, tmp_path / "many.pt")
    assert torch.equal(posable.read_latents(tmp_path / "many.pt", model), rows.repeat(1, w.shape[1]))


def test_one_w_fills_every_row_and_the_callers_array_stays_theirs(model, w):
    row = w[0, 0].copy()
    for given_as in (row, row[None], row[None, None], torch.from_numpy(row)):
        editor = posable.Editor(model, latent=given_as)
        assert np.array_equal(editor.latent, np.tile(row, (1, w.shape[1])))
    before = editor.latent
    row += 1
    assert torch.equal(editor.latent, before)


def test_a_sliders_direction_is_what_it_adds_and_the_result_is_saved_as_nvidia_reads_it(model, w, tmp_path):
    editor = posable.Editor(model, latent=w[0], sliders="own")
    slider = editor.sliders[0]
    slider.direction.zero_()
    editor.set_slider(slider.name, editor.slider_values[slider.name] + 2)
    editor.save_latent(tmp_path / "pose.npz")
    saved = np.load(tmp_path / "pose.npz")["w"]
    assert (saved.shape, saved.dtype) == (w[:1].shape, np.float32)
    assert slider.direction.any()
    np.testing.assert_allclose((saved - w[:1]).flatten(), 2 * slider.direction, atol=1e-5)


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".pt"])
def test_any_familys_latent_comes_back_and_its_file_is_then_an_original(suffix, tmp_path):
    first = posable.Editor(tiny_model(), seed=3)
    first.save_latent(path := tmp_path / f"pose{suffix}")
    second = posable.Editor(first.model)
    second.open_latent(path)
    second.truncation = 0.2
    assert second.image == first.image
    with pytest.raises(posable.PosableError, match="original"):
        second.save_latent(path)


def test_saving_a_latent_says_that_masked_changes_are_not_in_it(tmp_path):
    editor = posable.Editor(tiny_model())
    editor.mask = (0, 0, 16, 16)
    editor.new_look(1)
    with pytest.warns(posable.OmissionWarning, match="masked changes"):
        editor.save_latent(tmp_path / "pose.npz")


@pytest.mark.filterwarnings("ignore::posable.AssumptionWarning")
def test_sample_draws_each_latent_and_render_writes_one(model, w, tmp_path):
    np.savez(tmp_path / "many.npz", w=w)
    command = ["sample", str(checkpoint(CASE)), "--latent", str(tmp_path / "many.npz"), "--out", str(tmp_path / "out")]
    assert "leave out --seeds" in str(CliRunner().invoke(app, [*command, "--seeds", "1"]).exception)
    assert CliRunner().invoke(app, command).exit_code == 0
    for file, picture in zip(sorted(tmp_path.glob("out/many-*.png")), expected(CASE)["image"], strict=True):
        assert_shows(Image.open(file), picture)

    posable.Editor(model, latent=w[1]).save_session(session := tmp_path / "work.posable")
    command = ["render", str(session), "--model", str(checkpoint(CASE)), "--out", str(tmp_path / "pose.npz")]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert np.array_equal(np.load(tmp_path / "pose.npz")["w"], w[1:2])


def test_what_does_not_fit_is_refused_and_changes_nothing(model, w, tmp_path, monkeypatch):
    monkeypatch.setattr("posable.importers.latents._MOST_VALUES", 100 * w[0].size)
    np.savez(tmp_path / "z.npz", z=w[0, :1])
    np.save(tmp_path / "objects.npy", np.array({"w": w}))
    with (tmp_path / "claims.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**50,)})
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("w.npy", bytes(60 << 20))
    refusals = [
        (w, f"holds {len(w)} latents"),
        (w[0, :-2], "only the model that it was made with"),
        (w[:0], "has the shape"),
        (w[0] * np.nan, "not finite"),
        (w[0] * 1e30, "too large"),
        (["a"], "array or tensor of numbers"),
        (tmp_path / "missing.npz", "no file"),
        *((file, "is a model, not a latent") for file in (checkpoint(CASE), checkpoint("tf-stylegan2"), DEFAULT_MODEL)),
        (torch.zeros(()).expand(101, 1, w.shape[2]), "holds 101 latents, and the limit is 100"),
        *((tmp_path / name, "holds no latent") for name in ("z.npz", "objects.npy", "claims.npy", "bomb.npz")),
    ]
    editor = posable.Editor(model)
    for source, message in refusals:
        with pytest.raises(posable.PosableError, match=message):
            editor.open_latent(source)
    assert editor.history == ["Seed 0"]


@given(st.sampled_from([np.save, np.savez]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_opens_or_is_refused(model, w, tmp_path_factory, write, place, damage):
    write(content := io.BytesIO(), w[:1])
    content.seek(place)
    content.write(damage)
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(content.getvalue())
    try:
        assert posable.read_latents(path, model).isfinite().all()
    except posable.PosableError as error:
        assert str(path) in str(error)
