import numpy as np
from PIL import Image
from typer.testing import CliRunner

import posable
from posable.cli.app import app


def test_size_scales_the_pictures_and_the_sheet(tmp_path):
    for extra in ([], ["--sheet"]):
        arguments = ["sample", "--seeds", "3-4", "--size", "48", "--out", str(tmp_path), *extra]
        assert CliRunner().invoke(app, arguments).exit_code == 0
    expected = posable.Editor(posable.load(), seed=3).image.resize((48, 48), Image.Resampling.LANCZOS)
    assert np.array_equal(Image.open(tmp_path / "seed0003.png"), expected)
    assert np.array_equal(Image.open(tmp_path / "sheet.png").crop((0, 0, 48, 48)), expected)
