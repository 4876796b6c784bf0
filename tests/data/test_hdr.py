"""HDR is read as it looks."""

import av
import numpy as np
import pillow_heif
import pytest
from clips import read_all
from PIL import Image
from support import SHARED, difference, needs_shared

from posable.data.hdr import HLG, PQ, tone_mapped
from posable.data.reading import read_image
from posable.photo.source import open_photo

COLOURS = np.array([(255, 255, 255), (100, 100, 100), (220, 60, 40), (60, 200, 90), (50, 70, 220)])


def signal_of(colours, transfer):
    """Encode sRGB colours as BT.2408 places them in HDR, through BT.2087's matrix and BT.2100's inverse EOTFs."""
    matrix = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * ((colours / 255 + 0.055) / 1.055) ** 2.4 @ np.transpose(matrix)
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    scene = nits / 1000 * (nits / 1000 @ (0.2627, 0.6780, 0.0593))[:, None] ** (-0.2 / 1.2)
    logarithmic = 0.17883277 * np.log((12 * scene).clip(min=1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


@pytest.mark.parametrize(("transfer", "white"), [(HLG, 0.75), (PQ, 0.58)])
def test_white_and_colours_come_back(transfer, white, tmp_path):
    signal = signal_of(COLOURS, transfer)[None]
    assert signal[0, 0] == pytest.approx(white, abs=0.005)
    pixels = (signal * 65535).round().astype(np.uint16).repeat(32, 0).repeat(32, 1)
    with av.open(str(path := tmp_path / "hdr.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=160, height=32, pix_fmt="yuv420p10le")
        codec = stream.codec_context
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer, 9, 1
        frame = av.VideoFrame.from_ndarray(pixels, "rgb48le").reformat(format="yuv420p10le", dst_colorspace="ITU709")
        container.mux([*stream.encode(frame), *stream.encode()])
    (picture,) = read_all(path)[0].values()
    np.testing.assert_allclose(picture[16, 16::32], COLOURS, atol=5)


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_a_still_in_hdr_comes_back_too(transfer, tmp_path):
    pixels = (signal_of(COLOURS, transfer)[None] * 65535).round().astype("<u2").repeat(32, 0).repeat(32, 1)
    colours = {"transfer_characteristics": transfer, "color_primaries": 9, "matrix_coefficients": 9}
    still = pillow_heif.from_bytes("RGB;16", (160, 32), pixels.tobytes())
    still.save(path := tmp_path / "still.heic", quality=100, save_nclx_profile=True, **colours)
    for picture in (np.asarray(read_image(path)), open_photo(path).pixels):
        assert difference(picture[16, 16::32], COLOURS) < 5  # it is decoded to 8 bits


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_brighter_is_never_darker_and_a_highlight_keeps_its_hue(transfer):
    ramp = np.arange(2**16, dtype=np.uint16)[None, :, None].repeat(3, 2)
    greys = tone_mapped(ramp, transfer, 9)[0, :, 1].astype(int)
    assert (greys[0], greys[-1], np.diff(greys).min()) == (0, 255, 0)
    red, green, blue = tone_mapped(np.array([[[65535, 58000, 52000]]], np.uint16), transfer, 9)[0, 0]
    assert 255 == red > green + 30 > blue + 60


@needs_shared
def test_the_reported_clip():
    first, *_ = read_all(SHARED / "reported/phone-hdr.mov")[0].values()
    assert difference(first, Image.open(SHARED / "reported/phone-hdr.png")) < 5


@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
def test_ordinary_video_is_read_no_darker_than_it_is(layout, tmp_path):
    colours = np.random.default_rng(0).integers(30, 220, (4, 8, 3), np.uint8)
    with av.open(str(path := tmp_path / "plain.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=256, height=128, pix_fmt=layout)
        frame = av.VideoFrame.from_ndarray(colours.repeat(32, 0).repeat(32, 1), "rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    (picture,) = read_all(path)[0].values()
    errors = picture[16::32, 16::32].astype(int) - colours
    assert np.abs(errors).max() <= 3 and abs(errors.mean()) < 0.5
