from contextlib import contextmanager

import pytest
import torch
from short_runs import CPU
from support import tiny_model
from torch.optim.optimizer import register_optimizer_step_pre_hook

import posable
from posable.models.encoder.compact import CompactEncoder
from posable.models.transformer.config import TransformerConfig, sizes_for
from posable.models.transformer.network import LatentTransformer
from posable.training.callbacks.dispatch import listening
from posable.training.objective import make_step
from posable.training.recipes.encoder import spec as encoder_spec
from posable.training.recipes.encoder.objective import EncoderHyperparameters, EncoderObjective
from posable.training.recipes.paper.spec import PAPER
from posable.training.recipes.quick.spec import QUICK
from posable.training.recipes.transformer import spec as transformer_spec
from posable.training.recipes.transformer.objective import TransformerHyperparameters, TransformerObjective


@contextmanager
def memory_of(limit, error=torch.OutOfMemoryError):
    """Limit what autograd keeps for the backward pass to so many bytes. Yields the bytes that it held over time."""
    held = [0]

    class Kept:
        def __init__(self, tensor):
            self.tensor = tensor.detach()
            self.size = tensor.nbytes * (tensor.grad_fn is not None)
            held.append(held[-1] + self.size)
            if held[-1] > limit:
                raise error

        def __del__(self):
            held.append(held[-1] - self.size)

    with torch.autograd.graph.saved_tensors_hooks(Kept, lambda kept: kept.tensor):
        yield held


def noise(count, random):
    return torch.rand(count, 3, 32, 32, generator=random)


def build(trainer):
    model = tiny_model()
    if trainer == "paper":
        preset = PAPER.presets["debug"]
        return PAPER.objective(preset.networks.build(32).place(CPU), preset.hyperparameters, CPU, noise)
    if trainer == "quick":
        hp = QUICK.presets["quick"].hyperparameters.model_copy(update={"warm_until": 0})
        return QUICK.objective(model.generator.requires_grad_().place(CPU), hp, CPU, noise)
    if trainer == "encoder":
        encoder = CompactEncoder(encoder_spec.PRESETS["debug"].network, model.generator)
        objective = EncoderObjective(model, encoder, EncoderHyperparameters(generated=4, real=2), noise)
        objective.prepare()
        return objective
    sizes = transformer_spec.PRESETS["debug"].architecture.model_dump() | sizes_for(model.generator, 16)
    transformer = LatentTransformer(TransformerConfig(**sizes))
    return TransformerObjective(model, transformer, TransformerHyperparameters(batch=4))


@pytest.mark.parametrize("trainer", ["paper", "quick", "transformer", "encoder"])
def test_running_out_of_memory_falls_back_to_adding_up_gradients(trainer):
    def first_step(limit):
        objective = build(trainer)
        gradients = []

        def note(optimizer, *_):
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            gradients.append(torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None]))

        with memory_of(limit) as held, register_optimizer_step_pre_hook(note):
            objective.train_step(make_step(0, 0))
        return objective.accumulation_steps, max(held), gradients

    passes, peak, whole = first_step(torch.inf)
    notices = []
    with listening([notices.append]):
        more_passes, _, added = first_step(0.9 * peak)
    assert (passes, more_passes, len(added)) == (1, 2, len(whole))
    assert ["taken in 2 passes" in notice.text for notice in notices] == [True]
    for ours, theirs in zip(added, whole, strict=True):
        # Quick draws other pictures for its new passes.
        assert (ours - theirs).norm() < (3 if trainer == "quick" else 0.01) * theirs.norm()


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError, RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")]
)
def test_too_little_memory_for_anything_is_a_plain_error(pictures, tmp_path, capsys, error):
    with memory_of(1000, error), pytest.raises(posable.PosableError, match="ran out of memory"):
        posable.train(pictures, tmp_path, preset="debug", steps=1)
    assert "taken in 2 passes" in capsys.readouterr().out
    assert not (tmp_path / "checkpoint.pt").exists()
