"""Measure peak memory and time when training on 7,000 and on 70,000 pictures of 1024 px (hard links to one JPEG)."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.harness import growth, measure_posable, table

OPTIONS = []


def run(options):
    jpeg = io.BytesIO()
    Image.radial_gradient("L").resize((1024, 1024)).convert("RGB").save(jpeg, "JPEG")
    usages = {}
    for count in (7_000, 70_000):
        with tempfile.TemporaryDirectory() as scratch:
            for index in range(count):
                first = Path(scratch, "pictures", str(index // 1000), "first.jpg")
                if index % 1000:
                    first.with_stem(str(index)).hardlink_to(first)
                else:
                    first.parent.mkdir(parents=True)
                    first.write_bytes(jpeg.getvalue())
            command = ["train", Path(scratch, "pictures"), "--out", Path(scratch, "run"), "--preset", "debug"]
            usages[count] = measure_posable(*command, "--steps", 20, "--resolution", 64)
    return table(growth("pictures", usages))
