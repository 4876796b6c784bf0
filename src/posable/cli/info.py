"""The `posable info` command."""

import json

from posable.cli.arguments import Json, ModelSource
from posable.core.terminal import say_line


def info(model: ModelSource = None, as_json: Json = False) -> None:
    """Describe a model: its kind, its sizes, its licence and where it came from."""
    from posable.loading import load

    loaded = load(model, device="cpu")
    facts = {
        "family": loaded.generator.family,
        "resolution": loaded.resolution,
        "width": loaded.size[0],
        "height": loaded.size[1],
        "channels": loaded.generator.channels,
        "z_dim": loaded.z_dim,
        "geometry_dim": loaded.geometry_dim,
        "classes": loaded.classes,
        "parameters": sum(weight.numel() for weight in loaded.generator.parameters()),
        "has_transformer": loaded.transformer is not None,
        "has_encoder": loaded.encoder is not None,
    }
    card = loaded.card
    if as_json:
        say_line(json.dumps({**facts, "config": loaded.generator.config.model_dump(), **card.model_dump()}))
        return
    for name, value in {**facts, "license": card.license or "not stated", "credit": card.credit or "none"}.items():
        say_line(f"{name}: {value}")
    if card.origin:
        say_line(f"read from: {card.origin.file} ({card.origin.format})")
        for assumption in card.origin.assumptions:
            say_line(f"assumed: {assumption}")
    for run in filter(None, (*card.training, card.transformer, card.encoder)):
        say_line(
            f"trained: {run.data} ({run.pictures} pictures), {run.preset}, {run.steps} steps, {run.minutes:g} minutes"
        )
    for strength in card.balanced:
        say_line(f"balanced: strength {strength:g}")
