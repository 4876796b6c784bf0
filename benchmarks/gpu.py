"""Run every CUDA path once, time training, drawing and drags, and train on a set of pictures.

It runs from a plain checkout, with no network. Each part ends within ten minutes, and adds to the figures in `--out`.
Each check has a process of its own, so that one failure hides no other. `--rehearse` runs them small, on the CPU.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import posable
from benchmarks.harness import CHECKOUT, seconds_in_turns, table
from benchmarks.options import OUT, Option
from posable.core.devices import choose_placement
from posable.core.model_file import write_model
from posable.core.pictures import to_images
from posable.data.sources import open_source
from posable.training.objective import make_step
from posable.training.pictures import read_pictures
from posable.training.recipes.registry import find_preset

SECONDS = 580
PAPERS_PACE = 28
STORED = CHECKOUT / "tests/stored/foreign"


@contextmanager
def objective_for(preset, device, folder, precision="auto", resolution=None, **changes):
    recipe, preset = find_preset(preset)
    resolution = resolution or preset.resolution
    placement = choose_placement(device, precision)
    with closing(read_pictures(open_source(folder / "pictures"), (resolution,) * 2, "crop", folder)) as pictures:
        torch.manual_seed(0)
        sample_real = pictures.sampler(mirror=True, device=placement.device)
        hp = preset.hyperparameters.model_copy(update=changes)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=precision == "auto"):
            yield recipe.objective(preset.networks.build(resolution).place(placement), hp, placement, sample_real)


def take_steps(objective, count):
    for number in range(count):
        losses = objective.train_step(make_step(0, number, progress=0.9))
    assert torch.stack([*losses.values()]).isfinite().all(), losses  # waits for the GPU


def full_size(device):
    return "paper-256" if device == "cuda" else "debug"


def pictures_a_second(objective, steps):
    take_steps(objective, 4)
    began = time.perf_counter()
    take_steps(objective, steps)
    return steps * objective.hp.batch / (time.perf_counter() - began)


def pace(device, folder, compiled=False):
    with objective_for(full_size(device), device, folder) as objective:
        objective.is_compiled = compiled and device == "cuda"
        rate = pictures_a_second(objective, 24 if device == "cuda" else 2)  # three cycles of lazy regularisation
    assert objective.is_compiled == (compiled and device == "cuda"), "compiling failed"
    figures = {"preset": full_size(device), "pictures_a_second": rate, "passes": objective.accumulation_steps}
    if device == "cuda":
        figures |= {"times_the_papers": rate / PAPERS_PACE, "gigabytes": torch.cuda.max_memory_allocated() / 1e9}
    return figures


def compiled_pace(device, folder):
    return pace(device, folder, compiled=True)


def quick_pace(device, folder, compiled=False):
    """Time steps with every loss, and count the times that they wait for the device."""
    resolution = 256 if device == "cuda" else 32
    with objective_for("quick", device, folder, resolution=resolution, augment_over=1000) as objective:
        objective.is_compiled = compiled and device == "cuda"
        rate = pictures_a_second(objective, 40 if device == "cuda" else 1)
        assert objective.is_compiled == (compiled and device == "cuda"), "compiling failed"
        figures = {"resolution": resolution, "steps_a_second": rate / objective.hp.batch}
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("warn")
            with warnings.catch_warnings(record=True, action="always") as waits:
                for number in range(20):
                    objective.train_step(make_step(0, number, progress=0.9))
            figures["waits_in_20_steps"] = sum("synchroniz" in str(each.message) for each in waits)
    return figures


def compiled_quick_pace(device, folder):
    return quick_pace(device, folder, compiled=True)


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
    return {"error_in_float32": float(exact), "error_in_the_usual_precision": float(reduced)}


def little_memory(device, folder):
    if device != "cuda":
        return {"skipped": "needs a GPU"}
    torch.cuda.set_per_process_memory_fraction(min(1.0, 12e9 / torch.cuda.get_device_properties().total_memory))
    with objective_for("paper-256", device, folder) as objective:
        take_steps(objective, 2)
    assert objective.accumulation_steps > 1
    return {"passes_within_12_gigabytes": objective.accumulation_steps}


def runs(device, folder):
    """Train, enlarge and resume short runs, each with all three stages."""
    for name, options in {
        "debug": {"preset": "debug", "steps": 10},
        "quick": {"steps": 4, "resolution": 64},
        "stylegan2": {"preset": "quick-stylegan2", "steps": 2, "resolution": 32},
        "larger": {"from_model": folder / "quick", "steps": 2, "resolution": 128},
    }.items():
        posable.train(folder / "pictures", folder / name, device=device, **options)
    for steps, resumed_on in ((11, device), (12, "cpu")):
        posable.train(folder / "pictures", folder / "debug", steps=steps, device=resumed_on)
    return {}


def ranks(device, folder):
    count = min(torch.cuda.device_count(), 2) if device == "cuda" else 2
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    train = ["train", folder / "pictures", "--out", folder / "ranks", "--preset", "debug", "--steps", "10"]
    subprocess.run([*launch, f"--nproc-per-node={count}", "-m", "posable", *train, "--device", device], check=True)
    return {"ranks": count}  # it takes two to exchange anything


def drawing_agrees(device, folder):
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
    assert least > 35, least
    return {"models": len(sources), "least_decibels_from_the_cpu": float(least)}


def editing_pace(device, folder):
    model = posable.load(device=device)
    editor = posable.Editor(model, seed=7)
    errors = []

    def drag():
        errors.append(editor.drag([((141, 183), (121, 183))]).error)
        editor.undo()

    def draw(count):
        model.generate(model.z_for(range(count))).cpu()

    draws = {f"draw_{count}": partial(draw, count) for count in (1, 32)}
    seconds = seconds_in_turns({"drag": drag, **draws}, rounds=10 if device == "cuda" else 1)
    assert max(errors) < 4, errors
    return {f"{name}_seconds": each for name, each in seconds.items()} | {"drag_error_in_pixels": max(errors)}


def training(device, folder, options):
    """Train the default preset, and keep its report and its model, without the networks that only training needs."""
    run = folder / "run"
    began = time.perf_counter()
    model = posable.train(options.data, run, minutes=options.minutes, mirror=options.mirror, device=device)
    write_model(Path(options.out, "model.safetensors"), model)
    for file in (*run.glob("*.png"), *run.glob("*-run.json"), run / "log.jsonl", run / "report.html"):
        shutil.copy(file, options.out)
    record = model.card.training[-1]
    return {
        "minutes": (time.perf_counter() - began) / 60,
        "steps": record.steps,
        "resolution": model.resolution,
        "widths": model.generator.config.widths,
        "batch": record.settings["recipe"]["batch"],
    }


PARTS = {
    "checks": (gradients, little_memory, drawing_agrees, runs, ranks),
    "speed": (pace, quick_pace, editing_pace),
    "compiled": (compiled_pace, compiled_quick_pace),
    "train": (training,),
}
CHECKS = {check.__name__: check for part in PARTS.values() for check in part}


def run_here(name, options):
    """Run one check in this process, and print its figures as the last line."""
    device = "cpu" if options.rehearse else "cuda"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XDG_CACHE_HOME"] = os.environ["POSABLE_WORK"] = scratch  # a cluster's home may be read-only
        if name == "training":
            figures = training(device, folder, options)
        else:
            (folder / "pictures").mkdir()
            model = posable.load(device="cpu")
            for seed, image in enumerate(to_images(model.generate(model.z_for(range(8))))):
                image.save(folder / f"pictures/{seed}.png")
            figures = CHECKS[name](device, folder)
    machine = torch.cuda.get_device_name() if device == "cuda" else "a rehearsal on the CPU"
    print(json.dumps({"passed": True, "machine": machine, "torch": torch.__version__, **figures}))


def run_apart(name, options, seconds):
    command = [sys.executable, "-m", __name__, name, json.dumps(vars(options), default=str)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            lines = process.communicate(timeout=max(seconds, 0))[0].splitlines()
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return {"passed": False, "problem": "out of time; run it alone with --only"}
    return json.loads(lines[-1]) if process.returncode == 0 else {"passed": False, "problem": "see the error above"}


OPTIONS = [
    OUT,
    Option("--part", choices=PARTS, default="checks"),
    Option("--only", nargs="+", choices=CHECKS, help="these checks, in place of the part's own"),
    Option("--data", type=Path, help="the pictures for the part `train`"),
    Option("--minutes", type=float, default=8, help="of that part"),
    Option("--mirror", action="store_true"),
    Option("--rehearse", action="store_true"),
]


def run(options):
    deadline = time.monotonic() + SECONDS
    names = options.only or [check.__name__ for check in PARTS[options.part]]
    if "training" in names and not options.data:
        raise SystemExit("The part `train` needs --data.")
    if not options.rehearse and not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device here. --rehearse tries the benchmark on the CPU.")
    options.out.mkdir(parents=True, exist_ok=True)
    file = options.out / "figures.json"
    figures = json.loads(file.read_text()) if file.exists() else {}
    for name in names:
        figures[name] = run_apart(name, options, deadline - time.monotonic())
        file.write_text(json.dumps(figures, indent=2))
    tables = table(*([{"check": name} | figures[name]] for name in names))
    if not all(figures[name]["passed"] for name in names):
        raise SystemExit(tables)
    return tables


if __name__ == "__main__":
    run_here(sys.argv[1], argparse.Namespace(**json.loads(sys.argv[2])))
