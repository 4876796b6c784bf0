"""Reads run folders of format versions 1 to 3. They are migrated in memory, so a finished run's files never change."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from posable.core.card import Card, TrainingRecord
from posable.core.generator import Generator
from posable.core.identity import ModelIdentity, convolution_digest, identity_of
from posable.training.budget import Budget, TrainState
from posable.training.planning import split_budget
from posable.training.recipes.registry import REPLACED_PRESETS, find_preset

Value = TypeVar("Value")
Stored = dict[str, Any]

EARLIER_RECIPE = (
    "This run began with an earlier release's recipe. It keeps its weights and its step, and goes on under today's "
    "losses, so its samples may get worse before they get better."
)

_HYPERPARAMETER_NAMES = {
    "rate": "lr",
    "final_rate": "final_lr_fraction",
    "part": "micro_batch",
    "average_decay": "ema_decay",
    "average_from": "ema_from",
    "motion_share": "motion_fraction",
}
# Of a quick run's hyperparameters, these fit it to its budget, its pictures and its --from model. The rest are today's.
_QUICK_SCHEDULE = ("warm_until", "batch", "augment_over", "lr", "ema_rampup", "code_scales")
_CHECKPOINT_NAMES = {
    "average": "ema",
    "companions": "aux_networks",
    "critic_optimizer": "discriminator_optimizer",
    "warming": "is_warm_start",
}
_AUX_NETWORK_NAMES = {"coder": "warm_start_encoder", "critic": "discriminator"}
_LOSS_NAMES = {"slip": "alignment", "tint": "color_histogram"}


def migrate_generator_settings(stored: Stored, state: TrainState, card: Card | None) -> Stored:
    """Return version 2 of a generator's settings, given its checkpoint's state and the card of the run's model."""
    config = stored["generator"]
    family = "lcgan" if "blocks" in config else "stylegan2" if "mapping" in config else "eigengan"
    hyperparameters = _renamed(stored["recipe"], _HYPERPARAMETER_NAMES)
    del hyperparameters["objective"]
    recipe, preset = find_preset(_preset_of(stored))
    if recipe.name != "quick":  # of whose hyperparameters version 3 keeps only a few
        hyperparameters = recipe.hyperparameters.model_validate(hyperparameters).model_dump(mode="json")
    run_budget = Budget.model_validate(stored["budget"])
    budget, later_budgets = split_budget(run_budget, preset, stored["schedule"])
    is_finished = False
    if card and card.training and (ended_under := _budget_at(state, card.training[-1])):
        # Earlier releases split the minutes differently, but a later stage only ever began after the generator's end.
        is_finished = bool(card.transformer) or split_budget(ended_under, preset, stored["schedule"])[0].is_spent(state)
        if is_finished and ended_under == run_budget and not budget.is_spent(state):
            budget = Budget(steps=state.step)
    return stored | {
        "version": 2,
        "family": family,
        "without": [_LOSS_NAMES.get(loss, loss).replace("_", "-") for loss in stored.get("without", ())],
        "recipe": recipe.name,
        "hyperparameters": hyperparameters,
        "budget": budget,
        "run_budget": run_budget,
        "later_budgets": later_budgets,
        "finished": state if is_finished else None,
    }


def migrate_later_stage_settings(
    stored: Stored, state: TrainState, record: TrainingRecord | None, generator: Generator
) -> Stored:
    """Return version 2 of a transformer's or encoder's settings, given what the run's model records of that stage.

    Version 1 named its generator by a hash of the convolutions. If that matches `generator`, it becomes its identity.
    """
    hyperparameters = _renamed(stored["recipe"], _HYPERPARAMETER_NAMES)
    choices = {
        name: value
        for name, value in (hyperparameters | stored["network"]).items()
        if name in ("flow", "inputs", "features", "position_embeddings")
    }
    is_same_generator = stored["generator"] == convolution_digest(generator)
    ended_under = _budget_at(state, record) if record else None
    return stored | {
        **choices,
        "version": 2,
        "hyperparameters": hyperparameters,
        "generator": identity_of(generator) if is_same_generator else ModelIdentity("", ""),
        "finished": state if ended_under and ended_under.is_spent(state) else None,
    }


def migrate_settings_to_3(stored: Stored) -> Stored:
    """Return version 3 of any stage's settings of version 2. Only the quick recipe has changed."""
    if stored.get("recipe") != "quick":
        return stored | {"version": 3}
    name = _preset_of(stored)
    preset = find_preset(name)[1]
    kept = {field: value for field, value in stored["hyperparameters"].items() if field in _QUICK_SCHEDULE}
    kept |= {weight: 0.0 for loss, weight in preset.optional_losses.items() if loss in stored["without"]}
    hyperparameters = preset.hyperparameters.model_dump(mode="json") | kept
    return stored | {"version": 3, "preset": name, "hyperparameters": hyperparameters}


def migrate_settings_to_4(stored: Stored) -> Stored:
    """Return version 4 of any stage's settings of version 3, in which the quick recipe had a texture loss."""
    hyperparameters = {name: value for name, value in stored["hyperparameters"].items() if name != "texture_weight"}
    return stored | {"version": 4, "hyperparameters": hyperparameters}


def had_other_losses(checkpoint: Stored) -> bool:
    """Return whether a checkpoint is of an earlier quick recipe."""
    return checkpoint["version"] < 4 and "is_warm_start" in checkpoint["objective"]


def migrate_objective(checkpoint: Stored, fresh: Stored) -> Stored:
    """Return a checkpoint's state of its objective as it is today, given the state of a new objective."""
    stored = checkpoint["objective"]
    if checkpoint["version"] < 4 and "aux_networks" in stored:
        aux_networks = with_todays_heads(stored["aux_networks"])
        if aux_networks.keys() != stored["aux_networks"].keys():  # then its optimiser has them in another order
            stored = stored | {
                "aux_networks": aux_networks,
                "discriminator_optimizer": fresh["discriminator_optimizer"],
            }
    if checkpoint["version"] >= 3:
        return stored
    if "is_warm_start" in stored:  # the quick recipe has another encoder now, and so other optimisers
        aux_networks = {name: stored["aux_networks"].get(name, new) for name, new in fresh["aux_networks"].items()}
        kept = {name: part for name, part in stored.items() if not name.endswith("_optimizer")}
        return fresh | kept | {"aux_networks": aux_networks}
    return {name: migrate_soap(part) if _is_earlier_soap(part) else part for name, part in stored.items()}


def migrate_soap(stored: Stored) -> Stored:
    """Return the state of version 2's SOAP without momentum, which rotated a kernel's rows and columns apart."""
    states = {}
    for index, state in stored["state"].items():
        squares = state["exp_avg_sq"]
        grams, bases = ([*map(torch.as_tensor, state[name])] for name in ("GG", "Q"))
        if not any(map(len, bases)):
            grams, bases = [], []
        elif squares.dim() == 4:
            grams = [grams[0], _kron(*grams[2:]) / grams[2].trace().clamp(min=1e-30), grams[1]]
            bases = [bases[0], _kron(*bases[2:]), bases[1]]
        grams, bases = ([matrix for matrix in each if len(matrix) != 1] for each in (grams, bases))
        squares = (squares.movedim(1, -1) if squares.dim() > 1 else squares).flatten()
        states[index] = {"grams": grams, "bases": bases, "exp_avg": torch.zeros_like(squares), "exp_avg_sq": squares}
    groups = [
        {name: group[name] for name in ("params", "lr", "betas")}
        | {"rotates": group["max_precondition_dim"] > 0, "step": max(0, group.get("step", 0) - 1)}
        for group in stored["param_groups"]
    ]
    return {"state": states, "param_groups": groups}


def _kron(first: Tensor, second: Tensor) -> Tensor:
    return torch.kron(first.contiguous(), second.contiguous())


def _is_earlier_soap(state: Stored) -> bool:
    return any("max_precondition_dim" in group for group in state.get("param_groups", ()))


def migrate_checkpoint(checkpoint: Stored) -> Stored:
    """Return a checkpoint of any version with today's keys."""
    if "version" in checkpoint:
        return checkpoint
    objective = _renamed(checkpoint["objective"], _CHECKPOINT_NAMES)
    if "aux_networks" in objective:
        objective["aux_networks"] = migrate_aux_networks(objective["aux_networks"])
    return {"version": 2, "state": checkpoint["position"], "objective": objective}


def migrate_aux_networks(weights: Mapping[str, Value]) -> dict[str, Value]:
    """Return the weights of auxiliary networks, from a checkpoint or a model file, under today's names."""
    renamed = {}
    for name, weight in weights.items():
        network, dot, rest = name.partition(".")
        renamed[_AUX_NETWORK_NAMES.get(network, network) + dot + rest] = weight
    return renamed


def with_todays_heads(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return auxiliary networks without the quick recipe's heads on pixels, or a spectral norm before a group norm.

    The other heads give the same logits. A group norm cancels a layer's scale, so the kernel stays as it is stored, and
    its bias grows to match.
    """
    result = {name: weight for name, weight in weights.items() if "discriminator.heads.0." not in name}
    for name in [*result]:
        found = re.fullmatch(r"(.*\.)(\d+)\.parametrizations\.weight\.original", name)
        if found and f"{found[1]}{int(found[2]) + 1}.weight" in weights:
            layer = found[1] + found[2]
            parts = (f"{layer}.parametrizations.weight.{part}" for part in ("original", "0._u", "0._v"))
            kernel, left, right = (result.pop(part).float() for part in parts)
            result[f"{layer}.weight"] = kernel
            result[f"{layer}.bias"] = weights[f"{layer}.bias"] * (left @ kernel.flatten(1) @ right)
    return result


def migrate_log_row(row: Stored) -> Stored:
    """Return a row of the log with today's names for its losses."""
    return _renamed(row, _LOSS_NAMES)


def report_and_sheets(report: Path) -> list[Path]:
    """Return a version 1 run's report and the sheets that it shows. That version kept no ledger of what it wrote."""
    page = report.read_bytes() if report.is_file() else b""
    has_report = b"<h2>Spectrum: " in page
    # The first releases wrote no report.
    names = re.findall(rb'<img src="([a-z]+\.png)"', page) if has_report else [b"samples.png", b"drags.png"]
    sheets = [report.with_name(name.decode()) for name in names]
    return [report] * has_report + [sheet for sheet in sheets if _is_bare_png(sheet)]


def _is_bare_png(path: Path) -> bool:
    """Return whether a file is an 8-bit RGB PNG with no metadata, which is how version 1 wrote its sheets."""
    return path.is_file() and bool(re.match(rb"(?s)\x89PNG.{20}\x08\x02.{11}IDAT", path.read_bytes()))


def _preset_of(stored: Stored) -> str:
    name: str = stored["preset"]
    return REPLACED_PRESETS.get(name, name)


def _budget_at(state: TrainState, record: TrainingRecord) -> Budget | None:
    """Return the budget under which a model was written, or None if its checkpoint has moved on since."""
    return Budget.model_validate(record.settings["budget"]) if record.steps == state.step else None


def _renamed(stored: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    return {names.get(name, name): value for name, value in stored.items()}
