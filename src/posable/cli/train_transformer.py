"""The `posable train-transformer` command."""

from typing import Any

from posable.cli.train import say_plan, say_where, with_options
from posable.training.options import TrainTransformerOptions, parse_options


@with_options(TrainTransformerOptions)
def train_transformer(dry_run: bool, **options: Any) -> None:
    """Add a latent transformer, which answers a drag in one pass, to any model."""
    from posable.training import api

    if dry_run:
        say_plan(api.plan_added_network("transformer", parse_options(TrainTransformerOptions, options)))
    else:
        api.train_transformer(**options)
        say_where(options["out"])
