"""Run `posable eval drag` with the judge in place of posable's own optical flow, and with pins at the cats' eyes."""

from functools import partial
from pathlib import Path

import judge
from harness import machine, parser

import posable
from posable.evaluate.drag import CASES, against_pins, drag_table, methods_for
from posable.evaluate.draggan import DragGAN
from posable.evaluate.figures import write_figure

# Where the bundled cats usually have the chin and the eyes, as fractions of the width.
KINDS = CASES | {"pinned": partial(against_pins, point=(0.5, 0.84), pins=((0.36, 0.53), (0.64, 0.53)))}
TUNING_SEEDS = range(5000, 5016)  # none of them is measured


def main():
    arguments = parser(__doc__, datasets=False)
    arguments.add_argument("--cases", type=int, default=100)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments.add_argument("--methods", nargs="+", choices=("none", "transformer", "solver", "auto", "draggan"))
    arguments.add_argument("--draggan-rate", type=float, nargs="+", default=[0.03])
    arguments.add_argument("--draggan-features", type=int, nargs="+", default=[64])
    arguments.add_argument("--tune", action="store_true", help="only try each of DragGAN's given settings")
    arguments.add_argument("--sheet", type=Path, help="draw the figure in this PNG file")
    options = arguments.parse_args()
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
    print(machine(), report.text(), sep="\n")
    if options.sheet:
        write_figure(report.draw(), options.sheet)


if __name__ == "__main__":
    main()
