"""One edit, made on many photos."""

import gc
import shutil
import stat
import zipfile

import numpy as np
import pillow_heif
import pytest
import torch
from clips import square_at, write_video
from exports import frames_of
from PIL import ExifTags, Image
from support import CAT_BOX, difference, draw_picture, locate_patch, run_cli, tiny_model
from typer.testing import CliRunner

import posable
from posable.cli.app import app
from posable.edit.transfer import transferred
from posable.photo import inversion
from posable.photo.source import Photo


@pytest.fixture(scope="module")
def model():
    return tiny_model(levels=3)


@pytest.fixture
def slid(model, monkeypatch):
    """An editor with one slider moved. Its photos are hardly fitted, as these tests are about files."""
    monkeypatch.setattr(inversion, "_STEPS_WITHOUT_ENCODER", 1)
    editor = posable.Editor(model)
    editor.set_slider(editor.sliders[0].name, 5)
    return editor


def test_the_command_makes_the_drag_on_a_photo_and_goes_on_past_a_broken_one(cats, photo, tmp_path):
    editor = posable.Editor(cats, seed=7)
    editor.drag([((64, 84), (72, 84))])
    editor.save_session(tmp_path / "edit.posable")
    (tmp_path / "photos/2024").mkdir(parents=True)
    (tmp_path / "photos/0 broken.jpg").write_bytes(photo.read_bytes()[:100])
    shutil.copy(photo, tmp_path / "photos/2024/cat.jpg")
    arguments = [tmp_path / "edit.posable", tmp_path / "photos", "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, ["apply", *map(str, arguments)])
    assert "0 broken.jpg failed: it is" in result.stderr
    assert "wrote 1 of 2" in result.stdout
    assert isinstance(result.exception, posable.PosableError)
    before, after = Image.open(photo), Image.open(tmp_path / "out/2024/cat.jpg")
    nose = np.add(CAT_BOX[:2], (128, 168))
    assert locate_patch(before, after, nose) - nose == pytest.approx((16, 0), abs=5)  # its cat is twice the size
    assert difference(*(each.crop((0, 0, 200, 480)) for each in (before, after))) < 2


def test_a_new_look_is_taken_as_it_is_and_sliders_as_offsets(model):
    editor = posable.Editor(model, seed=1)
    editor.new_pose(2)
    editor.new_picture(3)  # another subject, on which no new pose was taken
    editor.new_look(4)
    editor.truncation = 0.5
    slider = editor.sliders[0]
    editor.set_slider(slider.name, editor.slider_values[slider.name] + 2)
    other = posable.Editor(model, seed=9, truncation=0.5)
    found = transferred(editor.session, other.session.edit)
    other.new_look(4)
    other.set_slider(slider.name, other.slider_values[slider.name] + 2)
    torch.testing.assert_close(found.latent, other.latent)
    assert found.slider_values == pytest.approx(other.session.edit.slider_values, abs=1e-4)


def test_a_masked_change_stays_masked(cats):
    editor = posable.Editor(cats, seed=7)
    editor.mask = (0, 0, 128, 45)
    editor.new_look(3)
    other = posable.Editor(cats, seed=11)
    before = np.asarray(other.image)
    other.gestures.apply(transferred(editor.session, other.session.edit))
    assert difference(before[:25], np.asarray(other.image)[:25]) > 5
    assert difference(before[70:], np.asarray(other.image)[70:]) == 0


def test_names_are_kept_and_nothing_of_the_users_is_replaced_or_held(slid, tmp_path):
    for seed, name in enumerate(["a.JPG", "a.webp", "b.tiff", "theirs.png"]):
        draw_picture(seed).save(tmp_path / name)
    (out := tmp_path / "out").mkdir()
    (out / "theirs.png").write_bytes(b"theirs")
    gc.collect()
    held = []

    def count_photos(result, total):
        held.append(sum(type(each) is Photo for each in gc.get_objects()))

    results = posable.apply(slid, tmp_path, out, on_photo=count_photos)
    assert [each.output and each.output.name for each in results] == ["a.JPG", "a.webp.png", "b.png", None]
    assert "did not write" in results[-1].problem
    assert (out / "theirs.png").read_bytes() == b"theirs"
    assert difference(Image.open(out / "b.png"), draw_picture(2)) > 0
    assert max(held) == held[0]
    with pytest.raises(posable.PosableError, match="photos themselves"):
        posable.apply(slid, tmp_path, tmp_path, overwrite=True)
    with pytest.raises(posable.PosableError, match="nothing to apply"):
        posable.apply(posable.Editor(slid.model), tmp_path, out)


def test_no_output_lands_outside_its_folder_or_on_a_photo(slid, tmp_path):
    (tmp_path / "photos/photos").mkdir(parents=True)
    draw_picture(0).save(file := tmp_path / "photos/photos/a.png")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for name in ("../a.png", f"{tmp_path}/b.png"):
            archive.writestr(name, file.read_bytes())
    results = [
        *posable.apply(slid, tmp_path / "photos.zip", tmp_path / "out"),
        *posable.apply(slid, tmp_path / "photos", tmp_path, overwrite=True),
    ]
    assert [each.output for each in results] == [None] * 3
    assert [*tmp_path.rglob("*.png")] == [file]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def write_photos(folder, *names, seed=0):
    for number, name in enumerate(names, seed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        draw_picture(number).save(folder / name)
    return folder


def slide_further(editor):
    editor.set_slider(name := editor.sliders[0].name, editor.slider_values[name] - 8)


def test_a_phones_folder_of_live_photos_gets_the_drag_and_keeps_its_dates_and_credits(cats, photo, tmp_path):
    editor = posable.Editor(cats, seed=7)
    editor.drag([((64, 84), (72, 84))])
    editor.save_session(session := tmp_path / "edit.posable")
    (phone := tmp_path / "DCIM").mkdir()
    upright = Image.open(photo).convert("RGB")
    for day, (orientation, stored) in enumerate([(1, upright), (6, upright.rotate(90, expand=True))], 1):
        exif = Image.Exif()
        exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: "Ann"})
        exif[ExifTags.Base.Copyright] = "Ann's own"
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:05:0{day} 10:00:00"}
        exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
        heic = pillow_heif.from_bytes("RGB", stored.size, stored.tobytes())
        heic.save(phone / f"IMG_{day}.HEIC", quality=60, exif=exif.tobytes(), enc_params={"preset": "ultrafast"})
        write_video(phone / f"IMG_{day}.MOV", [square_at(0), square_at(1)])
    originals = contents(phone)

    result = run_cli("apply", session, phone, "--out", tmp_path / "out")

    assert (result.returncode, result.stdout.split(" to ")[0]) == (0, "wrote 2 of 2 photos")
    assert result.stderr.startswith("Note: Passed over 2 files like IMG_1.MOV")
    assert contents(phone) == originals
    assert sorted(file.name for file in contents(tmp_path / "out")) == ["IMG_1.png", "IMG_2.png"]
    nose = np.add(CAT_BOX[:2], (128, 168))
    for day in (1, 2):
        edited = Image.open(tmp_path / f"out/IMG_{day}.png")
        assert locate_patch(upright, edited, nose) - nose == pytest.approx((16, 0), abs=5)
        exif = edited.getexif()
        assert exif.get_ifd(ExifTags.IFD.Exif) == {ExifTags.Base.DateTimeOriginal: f"2024:05:0{day} 10:00:00"}
        del exif[ExifTags.IFD.Exif]
        assert dict(exif) == {ExifTags.Base.Artist: "Ann", ExifTags.Base.Copyright: "Ann's own"}


def test_a_live_photos_clip_is_passed_over_in_footage_too(cats, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    write_video(folder / "IMG_1.MOV", [square_at(0), square_at(1)])
    editor = posable.Editor(cats)
    with pytest.raises(posable.PosableError, match=r"only video \(IMG_1\.MOV"):
        editor.save_animation(tmp_path / "a.gif", drive=folder)
    for number in (1, 2):
        posable.Editor(cats, seed=number).save(folder / f"IMG_{number}.jpg")
    with pytest.warns(UserWarning) as notes:
        editor.save_animation(tmp_path / "a.mp4", drive=folder, seconds=0.2)
    assert sum("Passed over IMG_1.MOV" in str(note.message) for note in notes) == 1
    assert len(frames_of(tmp_path / "a.mp4")) > 1


@pytest.mark.filterwarnings("ignore::posable.OmissionWarning")
@pytest.mark.parametrize("way", ["subfolder", "linked photo", "linked folder", "linked output", "linked subfolder"])
def test_no_original_is_replaced_even_with_overwrite(slid, way, tmp_path):
    photos = write_photos(tmp_path / "photos", "fine.png")
    (out := photos / "2023" if way == "subfolder" else tmp_path / "out").mkdir()
    match way:
        case "subfolder":
            write_photos(photos, "a.png", "2023/a.png")
        case "linked photo":
            (photos / "a.png").symlink_to(write_photos(out, "a.png") / "a.png")
        case "linked folder":
            (photos / "trip").symlink_to(write_photos(out / "trip", "a.png"))
        case "linked output":
            (out / "a.png").symlink_to(write_photos(photos, "a.png") / "a.png")
        case "linked subfolder":
            (out / "trip").symlink_to(write_photos(photos / "trip", "a.png"))
    originals = contents(tmp_path)
    results = {each.name: each for each in posable.apply(slid, photos, out, overwrite=True)}
    assert results.pop("fine.png").output == out / "fine.png"
    assert ["never replaced" in each.problem for each in results.values()] == [True]
    assert originals.items() <= contents(tmp_path).items()


def test_a_second_cards_photo_does_not_replace_the_first_cards_result(slid, tmp_path):
    card, out = tmp_path / "card", tmp_path / "out"
    posable.apply(slid, write_photos(card, "IMG_1.jpg"), out)
    first = contents(out)
    (result,) = posable.apply(slid, write_photos(card, "IMG_1.jpg", seed=1), out)
    assert "not made from this photo" in result.problem
    assert contents(out) == first
    assert posable.apply(slid, card, out, overwrite=True)[0].output
    assert contents(out) != first


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_interrupted_batch_goes_on_and_a_changed_edit_is_made_anew(slid, overwrite, tmp_path):
    photos = write_photos(tmp_path / "photos", "a.png", "b.png")
    out = photos / "edited"
    slid.save_session(session := tmp_path / "a.posable")

    def interrupt(result, total):
        raise KeyboardInterrupt

    def run(**options):
        results = posable.apply(posable.Editor.resume(slid.model, session), photos, out, overwrite=overwrite, **options)
        return [(each.output.name, each.was_finished) for each in results]

    with pytest.raises(KeyboardInterrupt):
        run(on_photo=interrupt)
    inode = (out / "a.png").stat().st_ino
    assert run() == [("a.png", True), ("b.png", False)]
    assert (out / "a.png").stat().st_ino == inode
    before = contents(out)
    slide_further(slid)
    slid.save_session(session)
    assert run() == [("a.png", False), ("b.png", False)]
    assert not before.items() & contents(out).items()


def test_earlier_outputs_are_edited_only_if_their_folder_is_named(slid, tmp_path):
    photos = write_photos(tmp_path / "photos", "trip/a.png")
    posable.apply(slid, photos, photos / "first")
    with pytest.warns(posable.OmissionWarning, match=r"first/trip/a\.png"):
        assert [each.name for each in posable.apply(slid, photos, photos / "second")] == ["trip/a.png"]
    assert posable.apply(slid, photos / "first", tmp_path / "twice")[0].output == tmp_path / "twice/trip/a.png"


def test_later_pages_are_noted_and_a_private_photo_stays_private(slid, tmp_path):
    photos = write_photos(tmp_path / "photos", "open.png")
    draw_picture(1).save(photos / "scan.tif", save_all=True, append_images=[draw_picture(2)])
    (photos / "scan.tif").chmod(0o600)
    with pytest.warns(posable.OmissionWarning, match=r"scan\.tif has several pages"):
        results = posable.apply(slid, photos, tmp_path / "out")
    assert [each.output.stat().st_mode for each in results] == [(photos / each.name).stat().st_mode for each in results]
    (photos / "open.png").chmod(0o400)
    (photos / "scan.tif").unlink()
    slide_further(slid)
    assert stat.S_IMODE(posable.apply(slid, photos, tmp_path / "out")[0].output.stat().st_mode) == 0o600


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_names_clash_only_where_the_disk_says_so_and_a_long_one_fails_alone(slid, tmp_path):
    (out := tmp_path / "out").mkdir()
    ignores_case = (tmp_path / "OUT").exists()
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for seed, name in enumerate(["IMG_1.JPG", "img_1.jpg", "img_1.jpg", f"{'n' * 300}.jpg", "z.jpg"]):
            with archive.open(name, "w") as file:
                draw_picture(seed).save(file, "JPEG")
    results = posable.apply(slid, tmp_path / "photos.zip", out, overwrite=True)
    assert [each.output is not None for each in results] == [True, not ignores_case, False, False, True]
    assert "same name" in results[2].problem
    assert "too long" in results[3].problem
