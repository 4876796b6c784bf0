"""Latents into and out of the page, in a real Chromium."""

import io

import numpy as np
import torch
from browsing import Tab
from editor_client import serving_here
from playwright.sync_api import expect
from support import difference, tiny_model

import posable


def test_a_dropped_latent_is_shown_and_saved_and_a_misfit_is_named(context, tmp_path):
    model = tiny_model()
    wanted = posable.Editor(model, seed=5)
    with serving_here(tmp_path / "work", model) as address:
        tab = Tab(context, address)
        torch.save(wanted.latent, pivot := io.BytesIO())
        tab.hand_over("drop", "pivot.pt", pivot.getvalue())
        assert difference(tab.picture(), wanted.image) == 0
        assert tab.steps() == ["Seed 0", "Latent"]

        tab.button("Library").click()
        assert np.array_equal(np.load(tab.download("Save latent"))["latent"], wanted.latent)

        np.save(tmp_path / "other.npy", np.zeros((18, 512)))
        tab.button("Library").click()
        tab.choose_file("Open a latent file", tmp_path / "other.npy")
        expect(tab.page.locator("#notice")).to_contain_text("other.npy has the shape [18, 512]")
        assert difference(tab.picture(), wanted.image) == 0
