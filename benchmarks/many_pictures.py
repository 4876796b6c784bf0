"""Measure peak memory and time when training on 7,000 and on 70,000 pictures of 1024 px (hard links to one JPEG)."""

import io
import subprocess
import tempfile
from pathlib import Path

from peak_memory import measure
from PIL import Image


def main():
    jpeg = io.BytesIO()
    Image.radial_gradient("L").resize((1024, 1024)).convert("RGB").save(jpeg, "JPEG")
    results = []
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
            results.append(measure([*command, "--steps", 20, "--resolution", 64], stdout=subprocess.DEVNULL))
            print(f"{count} pictures: {results[-1][0]:.0f} s, {results[-1][1]:.3f} GB")
    (few_seconds, few_gigabytes), (seconds, gigabytes) = results
    print(f"ten times as many: {gigabytes / few_gigabytes:.2f} of the memory, {seconds / few_seconds:.1f} of the time")


if __name__ == "__main__":
    main()
