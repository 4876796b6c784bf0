"""A saved photo keeps its date, credit, print size and JPEG quality, and no other metadata."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from support import difference, draw_picture, tiny_model

import posable
from posable.core.pictures import encoded
from posable.photo.source import decode_photo

CREDIT = {Base.Artist: "Zoë 李".encode(), Base.Copyright: "© 2024".encode()}
DATE = "2024:05:01 10:20:30"
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
  xmlns:exif="http://ns.adobe.com/exif/1.0/" xmp:CreateDate="2024-05-01T10:20:30Z" exif:GPSLatitude="secret">
<dc:creator><rdf:Seq><rdf:li>Zoë 李</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">© 2024</rdf:li></rdf:Alt></dc:rights>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def camera_exif():
    exif = Image.Exif()
    exif.update(CREDIT | {Base.Make: "secret", Base.XResolution: 300, Base.YResolution: 300})
    exif[IFD.Exif] = {Base.DateTimeOriginal: DATE, Base.BodySerialNumber: "secret"}
    exif[IFD.GPSInfo] = {GPS.GPSMapDatum: "secret"}
    return exif.tobytes()


def iptc_segment():
    fields = {80: CREDIT[Base.Artist], 116: CREDIT[Base.Copyright], 55: b"20240501", 60: b"102030+0000", 90: b"secret"}
    records = b"".join(struct.pack(">3BH", 0x1C, 2, number, len(text)) + text for number, text in fields.items())
    resource = b"Photoshop 3.0\08BIM\x04\x04\0\0" + struct.pack(">I", len(records)) + records
    return b"\xff\xed" + struct.pack(">H", len(resource) + 2) + resource


def png_texts():
    chunks = PngImagePlugin.PngInfo()
    for keyword, text in {"Author": "Zoë 李", "Copyright": "© 2024", "Creation Time": DATE, "Title": "secret"}.items():
        chunks.add_text(keyword, text)
    return chunks


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"exif": camera_exif()}) for kind in ("JPEG", "PNG", "WEBP")),
        ("TIFF", {"tiffinfo": CREDIT | {IFD.Exif: {Base.DateTimeOriginal: DATE}}, "dpi": (300, 300)}),
        ("JPEG", {"xmp": XMP, "dpi": (300, 300)}),
        ("JPEG", {"extra": iptc_segment(), "dpi": (300, 300)}),
        ("PNG", {"pnginfo": png_texts(), "dpi": (300, 300)}),
    ],
)
def test_date_credit_and_dpi_outlast_an_edit_and_a_session_and_nothing_else_does(kind, options, tmp_path):
    draw_picture(0).save(photo := tmp_path / "photo", kind, **options)
    editor = posable.Editor(tiny_model())
    editor.begin_photo(photo, (0, 0, 32, 32)).step()
    editor.new_look(1)
    editor.save_session(session := tmp_path / "a.posable")
    assert b"secret" not in session.read_bytes()
    for each in (editor, posable.Editor.resume(editor.model, session)):
        for out in (tmp_path / "out.jpg", tmp_path / "out.png"):
            each.save(out)
            with Image.open(out) as saved:
                exif = saved.getexif()
                assert {tag: exif[tag].encode("latin-1") for tag in CREDIT} == CREDIT
                assert exif.get_ifd(IFD.Exif) == {Base.DateTimeOriginal: DATE}
                assert saved.info["dpi"] == pytest.approx((300, 300), abs=0.01)
            assert b"secret" not in out.read_bytes()


@pytest.mark.parametrize(
    ("quality", "subsampling", "mode"), [(60, 2, "RGB"), (85, 1, "RGB"), (98, 0, "RGB"), (80, 0, "L")]
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_jpeg_comes_back_at_its_own_size_also_from_a_session(photo, quality, subsampling, mode, orientation):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    content = encoded(Image.open(photo).convert(mode), "JPEG", quality=quality, subsampling=subsampling, exif=exif)
    opened = decode_photo(content, "photo")
    opened.storage.offload()
    saved = opened.raster.jpeg()
    assert len(saved) == pytest.approx(len(content), rel=0.1)
    assert difference(Image.open(io.BytesIO(saved)).convert("RGB"), opened.pixels) < 0.7
    assert "dpi" not in Image.open(io.BytesIO(opened.raster.png())).info


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(14, 200), st.binary(min_size=1, max_size=6))
def test_damaged_metadata_keeps_no_photo_from_being_saved(place, damage):
    exif = bytearray(camera_exif())
    exif[place : place + len(damage)] = damage
    raster = decode_photo(encoded(draw_picture(0), "PNG", exif=bytes(exif)), "photo").raster
    assert np.array_equal(Image.open(io.BytesIO(raster.png())), draw_picture(0))
    assert Image.open(io.BytesIO(raster.jpeg())).size == raster.size
