"""Make cats-256.zip and cat-photos/ from the published AFHQ (version 1), as docs/results.md describes."""

import argparse
import io
import shutil
import zipfile
from pathlib import Path

from PIL import Image

from benchmarks.harness import CHECKOUT

TRAINING_PICTURES = 5000
PHOTOS = 32
SIDE = 256
WEBP_QUALITY = 75


def make_datasets(afhq, out):
    """Split AFHQ's training cats, in order of name, into the training zip and the photos that are held out."""
    cats = sorted((afhq / "train/cat").glob("*.jpg"))
    if len(cats) < TRAINING_PICTURES + PHOTOS:
        raise SystemExit(f"{afhq / 'train/cat'} holds {len(cats)} JPEGs. Give the folder that afhq.zip unpacks to.")
    cats_zip = out / "cats-256.zip"
    photos = out / "cat-photos"
    if cats_zip.exists() or photos.exists():
        raise SystemExit(f"{out} already holds {cats_zip.name} or {photos.name}. Remove them, or change --out.")
    photos.mkdir(parents=True)
    for file in cats[TRAINING_PICTURES : TRAINING_PICTURES + PHOTOS]:
        shutil.copy(file, photos)
    with zipfile.ZipFile(cats_zip, "x") as archive:
        for file in cats[:TRAINING_PICTURES]:
            small = Image.open(file).convert("RGB").resize((SIDE, SIDE), Image.Resampling.LANCZOS)
            small.save(content := io.BytesIO(), "WEBP", quality=WEBP_QUALITY)
            archive.writestr(zipfile.ZipInfo(f"cats/{file.stem}.webp"), content.getvalue())
    print(f"wrote {cats_zip} and {photos}")


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("afhq", type=Path, help="the unpacked data set, which holds train/cat")
    arguments.add_argument(
        "--out", type=Path, default=CHECKOUT / "datasets", help="default: datasets/ in this checkout"
    )
    options = arguments.parse_args()
    make_datasets(options.afhq, options.out)
