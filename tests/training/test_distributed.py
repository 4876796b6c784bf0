"""Two real ranks over gloo, started by torchrun."""

import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
import watched_training
from support import write_pictures

import posable


@contextmanager
def torchrun(*arguments, options=()):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", *options]
    command = [*launch, "--nproc-per-node=2", watched_training.__file__, *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as run:
        try:
            yield run
        finally:
            run.terminate()  # which it passes on to the ranks


def seen_by_ranks(folder):
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


def assert_identical(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


@pytest.fixture(scope="module")
def unbroken(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with torchrun(pictures, folder / "run", write_pictures(folder / "few", 2), folder / "quick") as process:
        printed = process.communicate(timeout=600)[0]
    assert process.returncode == 0, printed
    return seen_by_ranks(folder), printed


def test_two_ranks_train_as_one(unbroken, pictures, tmp_path):
    (leader, other), printed = unbroken
    # Two steps: the projection heads learn in the first, and idle in the second, which has R1.
    alone = watched_training.debug(pictures, tmp_path, steps=2)["gradients"][:4]
    for ours, theirs in zip(leader["debug"]["gradients"], alone, strict=False):
        assert [each is None for each in ours] == [each is None for each in theirs]
        ours, theirs = (torch.cat([g.flatten() for g in side if g is not None]) for side in (ours, theirs))
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    assert any(gradient is None for gradient in alone[2])

    assert leader["debug"]["states"].keys() == {"generator", "transformer", "encoder"}
    for run in ("debug", "quick"):
        assert_identical(leader[run], other[run])
    assert (any(name.startswith(".checkpoint.pt.") for name in leader["written"]), other["written"]) == (True, [])
    assert (printed.count("2 ranks"), printed.count("step 12 (100%) saved")) == (2, 3)


def test_a_killed_rank_resumes_to_the_same_weights(unbroken, pictures, tmp_path):
    with torchrun(pictures, tmp_path / "run", options=["--max-restarts=1"]) as process:
        printed = process.communicate(timeout=600)[0]
    assert (process.returncode, "resuming at step 10" in printed) == (0, True), printed
    assert_identical(seen_by_ranks(tmp_path)[1]["debug"]["states"], unbroken[0][0]["debug"]["states"])


def test_ranks_that_cannot_share_the_batch_are_refused(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr("posable.training.recipes.paper.objective.distributed", SimpleNamespace(world_size=lambda: 3))
    with pytest.raises(posable.PosableError, match=r"cannot be shared by 3 ranks. Start one of \[1, 2, 4\]"):
        posable.train(pictures, tmp_path, preset="debug", steps=1)
