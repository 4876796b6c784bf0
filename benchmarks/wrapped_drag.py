"""Drag one random point of any wrapped module's pictures, with the pose field and without it."""

import argparse
import pkgutil
from pathlib import Path

import judge
import numpy as np
from faces import sheet
from faces_landmarks import dragged

import posable

MOVE = 0.06  # of the width


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("network", help="module:Class, which must be importable and take no arguments")
    arguments.add_argument("z_dim", type=int)
    arguments.add_argument("--cases", type=int, default=50)
    arguments.add_argument("--sheet", type=Path, help="draw the results in this PNG file, beneath their starts")
    options = arguments.parse_args()
    model = posable.wrap(pkgutil.resolve_name(options.network)(), options.z_dim)
    tiles = []
    for field in (True, False):
        rows = []
        for seed in range(options.cases):
            random = np.random.default_rng(seed)
            point = random.uniform(0.25, 0.75, (1, 2)) * model.size
            angle = random.uniform(0, 2 * np.pi)
            target = point + MOVE * model.size[0] * np.array([np.cos(angle), np.sin(angle)])
            editor = posable.Editor(model, seed)
            after = dragged(editor, point, target, field)
            left = np.linalg.norm(judge.track(editor.image, after, point) - target)
            rows.append([1 - left / np.linalg.norm(target - point), judge.colour_change(editor.image, after)])
            tiles += [[each.resize((192, 192)) for each in (editor.image, after)]] if field else []
        removed, colour = np.mean(rows, axis=0)
        print(f"field {'on' if field else 'off'}: {removed:.0%} removed, colour change {colour:.3f}")
    if options.sheet:
        sheet(tiles).save(options.sheet)


if __name__ == "__main__":
    main()
