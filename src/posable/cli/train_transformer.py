"""posable train-transformer"""

from typing import Annotated

from typer import Argument, Option

from posable.cli.arguments import MODEL_HELP, Device, RunOut, Seed, Steps
from posable.cli.train import say_where


def train_transformer(
    out: RunOut,
    model: Annotated[str | None, Argument(help=f"{MODEL_HELP} It is only read. Default: the bundled cats.")] = None,
    minutes: Annotated[float | None, Option(help="The time for the whole run. Default for quick: 5.")] = None,
    steps: Steps = None,
    preset: Annotated[str | None, Option(help="quick (default), paper or debug.")] = None,
    flow: Annotated[str | None, Option(help="The optical flow: dis (default), or raft, which is downloaded.")] = None,
    inputs: Annotated[str | None, Option(help="grid (default for paper), or random subsets of the flow.")] = None,
    features: Annotated[bool | None, Option(help="Show it the generator's features. Default: on.")] = None,
    position_embeddings: Annotated[bool | None, Option(help="Tell the latent's rows apart. Default: on.")] = None,
    seed: Seed = None,
    device: Device = None,
) -> None:
    """Add a latent transformer, which answers a drag in one pass, to any model."""
    from posable.training import transformer_run

    transformer_run.train_transformer(
        model,
        out,
        minutes=minutes,
        steps=steps,
        preset=preset,
        flow=flow,
        inputs=inputs,
        features=features,
        position_embeddings=position_embeddings,
        seed=seed,
        device=device,
    )
    say_where(out)
