"""Measure `paper-256` on a GPU, and run every CUDA path once. It ends within ten minutes, and needs no data.

Each check has a process of its own, so that one failure hides no other. `--rehearse` runs them small, on the CPU.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing, contextmanager
from pathlib import Path

import safetensors.torch
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import posable
from posable.core.devices import choose_placement
from posable.core.pictures import to_images
from posable.data.sources import open_source
from posable.training.objective import make_step
from posable.training.pictures import read_pictures
from posable.training.recipes.registry import find_preset

SECONDS = 580
PAPERS_PACE = 28
STORED = Path(__file__).resolve().parents[1] / "tests/stored/foreign"


@contextmanager
def objective_for(preset, device, folder, precision="auto", **changes):
    recipe, preset = find_preset(preset)
    placement = choose_placement(device, precision)
    with closing(read_pictures(open_source(folder / "pictures"), preset.resolution, "crop", folder)) as pictures:
        torch.manual_seed(0)
        sample_real = pictures.sampler(mirror=True, device=placement.device)
        hp = preset.hyperparameters.model_copy(update=changes)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=precision == "auto"):
            yield recipe.objective(
                preset.networks.build(preset.resolution).place(placement), hp, placement, sample_real
            )


def take_steps(objective, count):
    for number in range(count):
        losses = objective.train_step(make_step(0, number))
        assert torch.stack([*losses.values()]).isfinite().all(), losses  # waits for the GPU, as the trainer does


def full_size(device):
    return "paper-256" if device == "cuda" else "debug"


def pace(device, folder, compiled=False):
    with objective_for(full_size(device), device, folder) as objective:
        if compiled:
            objective.compile()
        take_steps(objective, 4)
        began = time.perf_counter()
        take_steps(objective, 24)  # three cycles
        rate = 24 * objective.hp.batch / (time.perf_counter() - began)
    if device != "cuda":
        return f"{rate:.0f} pictures a second of the debug preset"
    return (
        f"{rate:.1f} pictures a second on {torch.cuda.get_device_name()}, {rate / PAPERS_PACE:.1f} times the paper's "
        f"per H100; {torch.cuda.max_memory_allocated() / 1e9:.1f} GB in {objective.accumulation_steps} passes"
    )


def compiled_pace(device, folder):
    return pace(device, folder, compiled=True)


def gradients(device, folder):
    """Compare the gradients of a regularised step and of an R1 step, both augmented, with the CPU's in float32."""

    def of(device, precision):
        found = []

        def note(optimizer, *_):
            found.extend(w.grad.flatten().cpu() for w in optimizer.param_groups[0]["params"] if w.grad is not None)

        with (
            objective_for("debug", device, folder, precision, lr=0.0, augment_over=1000) as objective,
            register_optimizer_step_pre_hook(note),
        ):
            objective.augmentation.probability.fill_(0.5)
            take_steps(objective, 2)
        return torch.cat(found)

    right = of("cpu", "float32")
    exact, reduced = ((of(device, precision) - right).norm() / right.norm() for precision in ("float32", "auto"))
    assert exact < 0.01 and reduced < 0.5, (exact, reduced)
    return f"off by {exact:.1e} in float32 and {reduced:.1e} in the usual precision"


def little_memory(device, folder):
    if device != "cuda":
        return "needs a GPU"
    torch.cuda.set_per_process_memory_fraction(min(1.0, 12e9 / torch.cuda.get_device_properties().total_memory))
    with objective_for("paper-256", device, folder) as objective:
        take_steps(objective, 2)
    assert objective.accumulation_steps > 1
    return f"within 12 GB, in {objective.accumulation_steps} passes"


def runs(device, folder):
    """Train, enlarge and resume short runs, each with all three stages."""
    for name, options in {
        "debug": {"preset": "debug", "steps": 10},
        "quick": {"steps": 10, "resolution": 64},
        "stylegan2": {"preset": "quick-stylegan2", "steps": 4, "resolution": 64},
        "larger": {"from_model": folder / "quick", "steps": 2, "resolution": 128},
    }.items():
        posable.train(folder / "pictures", folder / name, device=device, **options)
    for steps, resumed_on in ((11, device), (12, "cpu")):
        posable.train(folder / "pictures", folder / "debug", steps=steps, device=resumed_on)
    return "trained, grew and resumed"


def ranks(device, folder):
    count = min(torch.cuda.device_count(), 2) if device == "cuda" else 2
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    train = ["train", folder / "pictures", "--out", folder / "ranks", "--preset", "debug", "--steps", "10"]
    subprocess.run([*launch, f"--nproc-per-node={count}", "-m", "posable", *train, "--device", device], check=True)
    return f"{count} under torchrun" + "; it takes two GPUs to exchange anything" * (count == 1)


def drawing_and_dragging(device, folder):
    warnings.simplefilter("ignore", posable.AssumptionWarning)
    sources = [None]
    least = torch.inf
    for file in sorted(STORED.glob("*/expected.safetensors")):
        with safetensors.safe_open(file, "pt") as stored:
            sources.append(file.parent / stored.metadata()["checkpoint"])
    for source in sources:
        model = posable.load(source, device=device)
        right = posable.load(source, device="cpu", precision="float32")
        z = model.z_for(range(2))
        label = 0 if model.classes else None
        error = (model.generate(z, label=label).cpu() - right.generate(z, label=label)).square().mean()
        least = min(least, 10 * torch.log10(4 / error))
    model = posable.load(device=device)
    errors = [posable.Editor(model).drag([((64, 70), (72, 70))], method=way).error for way in ("auto", "transformer")]
    assert least > 35 and errors[0] < 2, (least, errors)
    return (
        f"{len(sources)} models within {least:.0f} dB of the CPU; drags end {errors[0]:.1f} and {errors[1]:.1f} px off"
    )


CHECKS = {
    check.__name__: check
    for check in (pace, gradients, little_memory, drawing_and_dragging, runs, ranks, compiled_pace)
}


def run_apart(name, options, seconds):
    command = [sys.executable, __file__, *options, "--inside", name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            lines = process.communicate(timeout=max(seconds, 0))[0].splitlines()
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            return False, "out of time; run it alone with --only"
    return process.returncode == 0, lines[-1] if process.returncode == 0 else "see the error above"


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rehearse", action="store_true")
    arguments.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
    arguments.add_argument("--inside", choices=CHECKS, help=argparse.SUPPRESS)
    options = arguments.parse_args()
    deadline = time.monotonic() + SECONDS
    if not options.rehearse and not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device here. --rehearse tries the script on the CPU.")
    if options.inside:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "pictures").mkdir()
            model = posable.load(device="cpu")
            for seed, image in enumerate(to_images(model.generate(model.z_for(range(32))))):
                image.save(Path(scratch, "pictures", f"{seed}.png"))
            print(CHECKS[options.inside]("cpu" if options.rehearse else "cuda", Path(scratch)))
        return
    failures = 0
    for name in options.only:
        passed, outcome = run_apart(name, ["--rehearse"] * options.rehearse, deadline - time.monotonic())
        print(f"{name}: {'' if passed else 'FAILED: '}{outcome}", flush=True)
        failures += not passed
    sys.exit(failures)


if __name__ == "__main__":
    main()
