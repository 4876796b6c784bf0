"""How much of a drag's distance is removed, judged from the pictures before and after. No case is dropped."""

from pathlib import Path

import numpy as np
from harness import load_judge, parser

import posable
from posable.core.pictures import sheet


def random_direction(random):
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def one_point(random):
    """Anywhere in the central half, 8% of the width in any direction."""
    start = random.uniform(0.25, 0.75, 2)
    return start, start + 0.08 * random_direction(random), []


def against_pins(random):
    """Where a chin usually is, 5% of the width in any direction, with a pin near each eye."""
    start = np.array([0.5, 0.84])
    return start, start + 0.05 * random_direction(random), [(0.36, 0.53), (0.64, 0.53)]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--cases", type=int, default=100)
    arguments.add_argument("--sheet", type=Path, help="draw the first cases of each kind, before and after")
    options = arguments.parse_args()
    judge, model, shown = load_judge(options.judge), posable.load(options.model), []
    size = model.resolution
    for case in (one_point, against_pins):
        random, rows = np.random.default_rng(0), []
        for seed in range(options.cases):
            start, target, pins = (np.array(points) * size for points in case(random))
            editor = posable.Editor(model, seed=seed)
            before = editor.image
            result = editor.drag([(start, target)], pins=pins)
            found = judge.follow([before, editor.image], np.array([start, *pins]))
            left = np.linalg.norm(found[0] - target)
            drift = np.linalg.norm(found[1:] - pins, axis=1).mean() if len(pins) else 0
            rows.append((1 - left / np.linalg.norm(target - start), drift / size, abs(result.error - left) / size))
            if seed < 10:
                shown += [before, editor.image]
        removed, drift, misjudged = np.array(rows).T
        print(
            f"{case.__name__}: {removed.mean():.1%} +- {removed.std() / np.sqrt(len(rows)):.1%} removed "
            f"(worst case {removed.min():.0%}); pins drift {drift.mean():.2%} of the width; "
            f"result.error is off by {misjudged.mean():.2%} of the width"
        )
    if options.sheet:
        sheet(shown, 10).save(options.sheet)


if __name__ == "__main__":
    main()
