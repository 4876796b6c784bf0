"""Photos keep their alpha, depth and colour profile."""

import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from support import CAT_BOX, SHARED, difference, needs_shared, tiny_model

import posable
from posable.core.pictures import on_white
from posable.photo.raster import Raster

TINY = tiny_model()


def wide_profile():
    """sRGB's profile with Display P3's primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"rXYZ": (0.5151, 0.2412, -0.001), b"gXYZ": (0.292, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


WIDE = wide_profile()


def opened(model, path, crop=(0, 0, 32, 32)):
    editor = posable.Editor(model)
    editor.begin_photo(path, crop).step()
    editor.commit()
    return editor


def stored(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_with_no_edit_the_export_is_the_photo_also_from_a_session(channels, dtype, suffix, tmp_path):
    values = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (40, 48, channels), dtype).squeeze()
    cv2.imwrite(str(path := tmp_path / f"photo{suffix}"), values)
    editor = opened(TINY, path)
    editor.save_session(tmp_path / "a.posable")
    for each in (editor, posable.Editor.resume(TINY, tmp_path / "a.posable")):
        each.save(tmp_path / "out.png")
        assert np.array_equal(stored(tmp_path / "out.png"), values)
        assert difference(on_white(each.image), posable.read_image(path)) < 0.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_16_bit_photo_is_upright_and_as_deep(orientation, tmp_path):
    values = np.random.default_rng(0).integers(0, 65535, (40, 48, 3), np.uint16)
    exif = Image.Exif()
    exif[0x112] = orientation
    (path := tmp_path / "photo.png").write_bytes(with_chunk(Raster(values, WIDE).png(), b"eXIf", exif.tobytes()[6:]))
    opened(TINY, path).save(out := tmp_path / "out.png")
    assert np.array_equal(stored(out), cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR))
    assert (Image.open(out).info["icc_profile"], Image.open(out).getexif()) == (WIDE, {})


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_an_edit_of_a_wide_gamut_photo_looks_as_it_did_in_the_editor_and_stays_wide(cats, photo, dtype, tmp_path):
    values = np.asarray(Image.open(photo)).astype(dtype) * dtype(np.iinfo(dtype).max // 255)
    values[330:350, 400:500] = green = (0, np.iinfo(dtype).max, 0)  # beyond sRGB, where the photo moves
    (path := tmp_path / "photo.png").write_bytes(Raster(values, WIDE).png())
    editor = opened(cats, path, CAT_BOX)
    before = editor.image
    assert before == posable.read_image(path)
    editor.drag([((450, 190), (462, 190))])
    editor.new_look(2)
    for name, tolerance in (("out.png", 1), ("out.jpg", 3)):
        editor.save(out := tmp_path / name)
        assert Image.open(out).info["icc_profile"] == WIDE
        assert difference(posable.read_image(out).crop(CAT_BOX), editor.image.crop(CAT_BOX)) < tolerance
    assert difference(before.crop(CAT_BOX), editor.image.crop(CAT_BOX)) > 10
    result = stored(tmp_path / "out.png")[..., ::-1]
    assert tuple(result[340, 450]) == green
    assert np.array_equal(result[:, :200], values[:, :200])


@needs_shared
def test_the_reported_cut_out_comes_back_as_it_was(tmp_path):
    opened(TINY, path := SHARED / "reported/cutout.png").save(tmp_path / "out.png")
    assert np.array_equal(stored(tmp_path / "out.png"), stored(path))


def with_chunk(png, kind, data):
    PngImagePlugin.putchunk(chunk := io.BytesIO(), kind, data)
    return png[:33] + chunk.getvalue() + png[33:]


@pytest.mark.parametrize(
    ("channels", "kind", "data"),
    [(2, b"gAMA", struct.pack(">I", 100_000)), (3, b"cICP", bytes([12, 13, 0, 1])), (3, b"tRNS", bytes([1, 2] * 3))],
)
def test_rarer_kinds_of_16_bit_png_keep_their_values_and_colour_tags(channels, kind, data, tmp_path):
    values = np.random.default_rng(0).integers(0, 65535, (40, 48, channels), np.uint16)
    values[:5] = 0x0102
    (path := tmp_path / "photo.png").write_bytes(with_chunk(Raster(values).png(), kind, data))
    opened(TINY, path).save(out := tmp_path / "out.png")
    assert np.array_equal(stored(out), stored(path))
    assert np.array_equal(stored(out)[..., 2], values[..., 0])
    assert stored(out)[0, 0, 3] == 0 if kind == b"tRNS" else kind + data in out.read_bytes()
