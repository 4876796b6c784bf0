"""The options that several benchmarks take. Each benchmark lists those that it reads in its `OPTIONS`."""

from pathlib import Path

from benchmarks.harness import CHECKOUT


class Option:
    """An option of the command line, with the settings of argparse's `add_argument`."""

    def __init__(self, flag, **settings):
        self._flag = flag
        self._settings = settings

    def default(self, value):
        """Return the same option with another default."""
        return Option(self._flag, **self._settings | {"default": value})

    def required(self):
        return Option(self._flag, **self._settings | {"required": True})

    def add_to(self, parser):
        action = parser.add_argument(self._flag, **self._settings)
        if isinstance(action.default, str | Path) or type(action.default) in (int, float):
            action.help = f"{action.help or ''} (default: %(default)s)"


MODEL = Option("--model", help="by default the bundled cats")
DATASETS = Option("--datasets", type=Path, default=CHECKOUT / "datasets", help="the folder of data sets")
CASES = Option("--cases", type=int, default=20, help="how many seeds or photos")
FIRST_SEED = Option("--first-seed", type=int, default=0)
PAIRS = Option("--pairs", type=int, default=100, help="how many pairs of pictures")
ROUNDS = Option("--rounds", type=int, default=5, help="how often each contestant is timed")
SHEET = Option("--sheet", type=Path, help="draw the results in this PNG file")
SHEETS = Option("--sheets", type=Path, help="draw the results in this folder")
OUT = Option("--out", type=Path, required=True, help="the folder in which the results are kept")
STYLEGAN2 = Option("--stylegan2", type=Path, help="a checkout of NVlabs/stylegan2-ada-pytorch")
STYLEGAN3 = Option("--stylegan3", type=Path, help="a checkout of NVlabs/stylegan3")
LCGAN = Option("--lcgan", type=Path, help="a checkout of rakutentech/lcgan")
