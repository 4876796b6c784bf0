import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin
from support import SHARED, difference, draw_picture, needs_shared

import posable
from posable.data.reading import decode


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def read(content):
    return decode(io.BytesIO(content), "picture")


@needs_shared
def test_every_sample_file_gives_its_expected_result():
    inputs = SHARED / "inputs"
    cases = json.loads((inputs / "expected.json").read_text("utf-8"))
    assert len(cases) > 60
    for name, case in cases.items():
        if "reference" in case:
            image = posable.read_image(inputs / name)
            reference = Image.open(inputs / case["reference"]).convert("RGB")
            assert (image.mode, image.size) == ("RGB", reference.size), name
            assert difference(image, reference) <= case["max_mae"], name
        elif "skip" in case:
            with pytest.raises(posable.PosableError, match=case["reason_must_contain"]):
                posable.read_image(inputs / name)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_orientation_is_applied_once_and_metadata_is_dropped(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(draw_picture(0), kind, exif=exif)
    image = read(content)
    assert np.array_equal(image, ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert image.size == ((40, 48) if 5 <= orientation <= 8 else (48, 40))
    assert not image.getexif()


def test_deep_grey_is_scaled_not_clipped():
    ramp = np.arange(0, 200, dtype=np.uint16).reshape(10, 20)
    for content in (
        encoded(Image.fromarray(ramp * 257), "PNG"),
        encoded(Image.fromarray(ramp * 257), "PPM"),
        encoded(Image.fromarray((ramp / 255).astype(np.float32)), "TIFF"),
    ):
        assert np.array_equal(np.asarray(read(content))[..., 0], ramp)


def test_transparency_is_laid_on_white():
    assert read(encoded(Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "PNG")).getpixel((0, 0)) == (255, 255, 255)
    assert read(encoded(Image.new("LA", (2, 2), (0, 51)), "PNG")).getpixel((0, 0)) == (204, 204, 204)
    assert read(encoded(Image.new("I;16", (2, 2), 700), "PNG", transparency=700)).getpixel((0, 0)) == (255, 255, 255)


def test_a_lab_scan_comes_out_as_srgb():
    image = draw_picture(0)
    lab = ImageCms.profileToProfile(
        image, ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), outputMode="LAB"
    )
    assert difference(read(encoded(lab, "TIFF")), image) < 1.5
    assert difference(read(encoded(lab, "TIFF", icc_profile=None)), image) < 1.5


def test_a_broken_profile_is_ignored():
    assert np.array_equal(read(encoded(draw_picture(0), "PNG", icc_profile=b"not a profile")), draw_picture(0))


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", b"", "empty"),
        ("a.jpg", b"<!DOCTYPE html><title>Not found</title>", "web page"),
        ("a.jpg", encoded(draw_picture(0), "JPEG")[:-150], "cut short"),
        ("a.png", b"P4 14000 14000 ", "too large"),
        ("a.png", b"P4 13300 13300 ", "too large"),
        ("a.eps", encoded(draw_picture(0), "EPS"), "known format"),
        ("a.NEF", encoded(draw_picture(0), "TIFF"), "camera raw"),
        ("a.tif", encoded(Image.new("F", (2, 2), 7.5), "TIFF"), "8 or 16 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(posable.PosableError, match=f"{name}.*{cause}"):
        posable.read_image(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP"]), st.data())
def test_any_damage_gives_a_picture_or_a_clear_error(kind, data):
    content = bytearray(encoded(draw_picture(0), kind))
    content[data.draw(st.integers(0, min(200, len(content) - 1)))] = data.draw(st.integers(0, 255))
    try:
        assert read(bytes(content)).mode == "RGB"
    except posable.PosableError as error:
        assert str(error).startswith("picture: ")


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize(("photometric", "channels"), [(1, 1), (2, 3), (5, 4)])
def test_a_16_bit_tiff_with_separate_planes_is_read_or_refused_by_name(order, photometric, channels, tmp_path):
    pixels = np.asarray(draw_picture(0).convert({1: "L", 3: "RGB", 4: "CMYK"}[channels])).reshape(40, 48, channels)
    plane = 2 * 40 * 48
    header = TiffImagePlugin.ImageFileDirectory_v2(prefix=b"II" if order == "<" else b"MM")
    header.update({256: 48, 257: 40, 258: (16,) * channels, 262: photometric, 277: channels, 278: 40, 284: 2})
    header[279] = (plane,) * channels
    header[273] = tuple(range(0, channels * plane, plane))  # Pillow adds the header's own length
    with (tmp_path / "planar.tif").open("wb") as file:
        header.save(file)
        file.write((pixels.transpose(2, 0, 1).astype(np.uint16) * 256 + 128).astype(f"{order}u2").tobytes())
    if channels == 4:
        with pytest.raises(posable.PosableError, match="save it interleaved"):
            posable.read_image(tmp_path / "planar.tif")
    else:
        assert np.abs(np.asarray(posable.read_image(tmp_path / "planar.tif"), int) - pixels).max() <= 1
