"""Each method on the same drags, judged from the pictures before and after. No case is dropped."""

import time
from pathlib import Path

import numpy as np
from drag_cases import KINDS, cases
from harness import load_judge, machine, parser

import posable
from posable.core.pictures import sheet, to_images
from posable.evaluate.draggan import DragGAN

METHODS = ("transformer", "solver", "auto", "draggan")
TUNING_SEEDS = range(5000, 5016)  # none of them is measured


def run(method, model, seed, case):
    """The pictures before and after, the seconds between them, and the error that the method reports."""
    editor = posable.Editor(model, seed=seed)
    before, began = editor.image, time.perf_counter()
    if isinstance(method, DragGAN):
        places = (np.concatenate([ends, case.pins]) / model.resolution for ends in (case.points, case.targets))
        (after,), error = to_images(model.synthesize(method.drag(model.generator, editor.latent, *places)[0])), np.nan
    else:
        error = editor.drag(list(zip(case.points, case.targets, strict=True)), case.pins, method).error
        after = editor.image
    return before, after, time.perf_counter() - began, error


def judged(judge, method, model, seed, case):
    before, after, seconds, error = run(method, model, seed, case)
    found = judge.follow([before, after], np.concatenate([case.points, case.pins]))
    moved, pinned = np.split(found, [len(case.points)])
    left, asked = (np.linalg.norm(places - case.targets, axis=1).mean() for places in (moved, case.points))
    figures = {
        "removed": 1 - left / asked,
        "drift": np.linalg.norm(pinned - case.pins, axis=1).mean() / model.resolution if len(pinned) else 0,
        "misjudged": abs(error - left) / model.resolution,
        "colour": judge.colour_change(before, after),
        "seconds": seconds,
    }
    return figures, [before, after]


def tune_draggan(judge, model, options):
    """The step size and the feature map that remove the most distance, on other seeds than the table's."""
    for kind in options.kinds:
        trials = cases(kind, judge, model, TUNING_SEEDS)
        for size in options.draggan_features:
            for rate in options.draggan_rate:
                rows = [judged(judge, DragGAN(rate, size), model, *trial)[0] for trial in trials]
                removed, seconds = (np.mean([row[name] for row in rows]) for name in ("removed", "seconds"))
                print(f"{kind}, features at {size} px, rate {rate}: {removed:.1%} in {seconds:.2f} s", flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--cases", type=int, default=100)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments.add_argument("--draggan-rate", type=float, nargs="+", default=[0.1])
    arguments.add_argument("--draggan-features", type=int, nargs="+", default=[64])
    arguments.add_argument("--tune", action="store_true", help="only try each of DragGAN's given settings")
    arguments.add_argument("--sheet", type=Path, help="draw the first cases of each row, before and after")
    options = arguments.parse_args()
    judge, model, shown = load_judge(options.judge), posable.load(options.model), []
    if options.tune:
        return tune_draggan(judge, model, options)
    methods = {name: name for name in options.methods}
    if "draggan" in methods:
        methods["draggan"] = DragGAN(options.draggan_rate[0], options.draggan_features[0])
    print(machine())
    for kind in options.kinds:
        trials = cases(kind, judge, model, range(options.first_seed, options.first_seed + options.cases))
        run("solver", model, *trials[0])  # the model's own measurements are made once, when the editor opens
        # The methods take turns, so that a busy moment slows all alike.
        results = [[judged(judge, method, model, *trial) for method in methods.values()] for trial in trials]
        for name, column in zip(methods, zip(*results, strict=True), strict=True):
            mean = {figure: np.mean([row[figure] for row, _ in column]) for figure in column[0][0]}
            removed = np.array([row["removed"] for row, _ in column])
            print(
                f"{kind}, {name}: {removed.mean():.1%} +- {removed.std() / np.sqrt(len(removed)):.1%} removed "
                f"(worst {removed.min():.0%}) in {mean['seconds']:.3f} s; colour {mean['colour']:.3f}; "
                f"pins drift {mean['drift']:.2%} and result.error is off by {mean['misjudged']:.2%} of the width",
                flush=True,
            )
            shown += [picture for _, pictures in column[:6] for picture in pictures]
    return sheet(shown, 12).save(options.sheet) if options.sheet else None


if __name__ == "__main__":
    main()
