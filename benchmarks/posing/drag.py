"""Run `posable eval drag` with the judge in place of posable's own optical flow, and with pins at the cats' eyes."""

from functools import partial

import posable
from benchmarks.harness import table
from benchmarks.judges import judge
from benchmarks.options import CASES, FIRST_SEED, MODEL, SHEET, Option
from posable.evaluate.drag import CASES as STANDARD_KINDS
from posable.evaluate.drag import against_pins, drag_table, methods_for
from posable.evaluate.draggan import DragGAN
from posable.evaluate.figures import write_figure

# Where the bundled cats usually have the chin and the eyes, as fractions of the width.
KINDS = STANDARD_KINDS | {"pinned": partial(against_pins, point=(0.5, 0.84), pins=((0.36, 0.53), (0.64, 0.53)))}
TUNING_SEEDS = range(5000, 5016)  # none of them is measured


OPTIONS = [
    MODEL,
    CASES.default(100),
    FIRST_SEED,
    SHEET,
    Option("--kinds", nargs="+", choices=KINDS, default=KINDS),
    Option("--methods", nargs="+", choices=("none", "transformer", "solver", "auto", "draggan")),
    Option("--draggan-rate", type=float, nargs="+", default=[0.03]),
    Option("--draggan-features", type=int, nargs="+", default=[64]),
    Option("--tune", action="store_true", help="only try each of DragGAN's given settings"),
]


def run(options):
    model = posable.load(options.model)
    if options.tune:
        seeds = TUNING_SEEDS
        settings = [(lr, size) for size in options.draggan_features for lr in options.draggan_rate]
        methods = {f"lr {lr}, {size} px": DragGAN(lr, size) for lr, size in settings}
    else:
        seeds = range(options.first_seed, options.first_seed + options.cases)
        methods = methods_for(model, options.draggan_rate[0], options.draggan_features[0])
        methods = {name: methods[name] for name in options.methods or methods}
    kinds = {kind: KINDS[kind] for kind in options.kinds}
    report = drag_table(model, methods, seeds, kinds, judge.track, {"colour": judge.colour_change})
    if options.sheet:
        write_figure(report.draw(), options.sheet)
    return table(report.rows)
