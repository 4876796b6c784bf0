"""The `posable train-encoder` command."""

from typing import Any

from posable.cli.train import say_plan, say_where, with_options
from posable.training.options import TrainEncoderOptions, parse_options


@with_options(TrainEncoderOptions)
def train_encoder(dry_run: bool, **options: Any) -> None:
    """Add an encoder, which gives a photo's first fit at once, to any model."""
    from posable.training import api

    if dry_run:
        say_plan(api.plan_added_network("encoder", parse_options(TrainEncoderOptions, options)))
    else:
        api.train_encoder(**options)
        say_where(options["out"])
