import pytest
import torch
from short_runs import logged

import posable
from posable.training.recipes.encoder.objective import EncoderObjective
from posable.training.recipes.paper.objective import PaperObjective
from posable.training.recipes.transformer.objective import TransformerObjective
from posable.training.verdict import check_has_learned


def poison(monkeypatch, kind, when):
    """Make a weight NaN at the end of the steps that `when` picks by their number and the rollbacks so far."""
    train_step = kind.train_step

    def poisoned(self, step):
        losses = train_step(self, step)
        if when(step.number, step.key[1]):
            next(next(iter(self.checkpointed().values())).parameters()).detach().fill_(torch.nan)
        return losses

    monkeypatch.setattr(kind, "train_step", poisoned)


def test_every_trainer_goes_back_and_finishes(pictures, tmp_path, monkeypatch, capsys):
    # The first shows in the next step's losses, and the second only when it is about to be saved.
    for kind in (PaperObjective, TransformerObjective, EncoderObjective):
        poison(monkeypatch, kind, lambda number, rollbacks: (number, rollbacks) in ((0, 0), (10, 1)))
    card = posable.train(pictures, tmp_path, preset="debug", steps=11).card
    assert (card.training[-1].steps, card.transformer.steps, card.encoder.steps) == (11, 11, 11)
    printed = capsys.readouterr().out
    assert printed.count("at step 1. Going back to step 0 with other random numbers (1 of 3)") == 3
    assert printed.count("at step 11. Going back to step 10 with other random numbers (1 of 3)") == 3
    assert (tmp_path / "report.html").read_text().count("Going back") == 6


def test_a_run_that_keeps_diverging_stops_with_advice_and_its_last_good_model(pictures, tmp_path, monkeypatch, capsys):
    poison(monkeypatch, PaperObjective, lambda number, _: number == 10)
    with pytest.raises(posable.PosableError, match=r"(?s)diverged at step 11.*--from \S*best.safetensors"):
        posable.train(pictures, tmp_path, preset="debug", steps=50)
    assert capsys.readouterr().out.count("Going back") == 3
    assert posable.load(tmp_path).card.training[-1].steps == 10
    assert max(row["step"] for row in logged(tmp_path)) == 10


@pytest.mark.parametrize("network", ["transformer", "encoder"])
def test_a_network_that_has_learned_nothing_is_named(network, tmp_path, capsys):
    getattr(posable, f"train_{network}")(None, tmp_path, preset="debug", steps=1, device="cpu")
    assert f"The {network} has learned next to nothing" in "".join(capsys.readouterr())
    assert check_has_learned("unlearned", [0.6], True) is None
