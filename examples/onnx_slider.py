"""Turns a slider of an exported model, with only onnxruntime, NumPy and Pillow.

posable export --out cats.onnx
python examples/onnx_slider.py cats.onnx --out strip.png
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from PIL import Image

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
import onnxruntime

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model", help="a file from posable export")
parser.add_argument("--slider", help="a name or a title; default: the first")
parser.add_argument("--seed", type=int, default=7)
parser.add_argument("--out", type=Path, default="strip.png", help="a new file")
options = parser.parse_args()
if options.out.exists():
    parser.error(f"{options.out} exists; give another --out")

onnxruntime.set_default_logger_severity(3)  # or it remarks that the optional input has a default
session = onnxruntime.InferenceSession(options.model)
about = session.get_modelmeta().custom_metadata_map
sliders = json.loads(about["sliders"])
chosen = [slider for slider in sliders if options.slider in (None, slider["name"], slider["title"])]
if not chosen:
    parser.error(f"choose a slider from: {', '.join(slider['title'] for slider in sliders)}")

amounts = np.float32([-2, -1, 0, 1, 2])  # in standard deviations
z = np.random.RandomState(options.seed).randn(1, session.get_inputs()[0].shape[1]).astype(np.float32)
inputs = {
    "z": z.repeat(len(amounts), axis=0),
    "truncation": np.float32([0.7]),
    "offset": np.outer(amounts, np.float32(chosen[0]["direction"])),
}
if int(about["classes"]):
    inputs["label"] = np.zeros(len(amounts), np.int64)
(pictures,) = session.run(["image"], inputs)

pixels = (np.hstack(pictures.transpose(0, 2, 3, 1)) * 127.5 + 128).clip(0, 255).astype(np.uint8)
with options.out.open("xb") as file:
    Image.fromarray(pixels.squeeze()).save(file, "PNG")
print(f"wrote {options.out}: {chosen[0]['title']}. Licence: {about['license'] or 'not stated'}. {about['credit']}")
