"""Runs `posable eval` inside a folder of training pictures, which must leave the run able to resume."""

from support import write_pictures
from typer.testing import CliRunner

import posable
from posable.cli.evaluate import evaluate


def test_a_run_resumes_after_eval_has_drawn_among_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(write_pictures(tmp_path / "set", 4))
    posable.train(".", out="run", preset="debug", steps=1, only_generator=True)
    for figure in ([], ["--figure", "named.png"]):
        assert CliRunner().invoke(evaluate, ["spectrum", "run", "--samples", "2", *figure]).exit_code == 0
    assert len([*(tmp_path / "set").glob("*.png")]) == 6
    resumed = posable.train(".", out="run", preset="debug", steps=2, only_generator=True)
    assert (resumed.card.training[-1].steps, resumed.card.training[-1].pictures) == (2, 4)
