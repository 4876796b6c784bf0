"""Training that notes its gradients, its final state and the files that it writes. torchrun runs it on each rank."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import posable
from posable.training.trainer import Trainer

STEPS = 12


def watch(train):
    seen = {"gradients": [], "states": {}}
    run = Trainer.run

    def note(optimizer, *_):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        seen["gradients"].append([None if weight.grad is None else weight.grad.clone() for weight in weights])

    def run_and_note(self):
        run(self)
        seen["states"][self.settings.trains] = self.objective.state_dict()

    with register_optimizer_step_pre_hook(note), mock.patch.object(Trainer, "run", run_and_note):
        train()
    return seen


def debug(pictures, out, steps=STEPS):
    with mock.patch("posable.core.devices._has_native_bfloat16", return_value=False):  # it would blur the comparison
        return watch(lambda: posable.train(pictures, out, preset="debug", steps=steps, augment=True, device="cpu"))


def quick(pictures, out):
    return watch(lambda: posable.train(pictures, out, steps=2, resolution=32, only_generator=True, device="cpu"))


def die_in_step_11(*_, updates=itertools.count()):  # noqa: B008
    if next(updates) == 23 and os.environ["RANK"] == "1":
        signal.raise_signal(signal.SIGKILL)


if __name__ == "__main__":
    pictures, out, *also = map(Path, sys.argv[1:])
    written = set()

    def audit(event, arguments):
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and str(arguments[0]).startswith(f"{out}/"):
            written.add(Path(arguments[0]).name)

    sys.addaudithook(audit)
    if [os.environ[f"TORCHELASTIC_{name}"] for name in ("MAX_RESTARTS", "RESTART_COUNT")] == ["1", "0"]:
        register_optimizer_step_pre_hook(die_in_step_11)
    if (os.environ["TORCHELASTIC_RESTART_COUNT"], os.environ["RANK"]) == ("1", "1"):
        time.sleep(1)  # so that the other rank looks for it while only its dead forerunner's address is known
    seen = {"debug": debug(pictures, out), "quick": [quick(*also)] if also else [], "written": sorted(written)}
    torch.save(seen, out.with_name(f"rank{os.environ['RANK']}.pt"))
