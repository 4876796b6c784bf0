"""Every kind of file draws what its own project draws."""

import json
import shutil

import pytest
import safetensors.torch
import torch
from foreign import CASES, assert_same, checkpoint, expected, facts, load_quietly, reshaped, state_dict

import posable
from posable.core.devices import choose_placement
from posable.core.model_file import write_model
from posable.perception.resnet import ResNetFeatures


@pytest.mark.parametrize("case", CASES)
def test_pictures_match_before_and_after_converting(case, tmp_path):
    model = load_quietly(checkpoint(case))
    right = expected(case)
    if case == "rosinality-train":  # its file has no average, so both are estimates
        assert (model.generator.mapping.w_avg - right["w_avg"]).norm() < 0.05 * right["w"][:, 0].std(0).norm()
        model.generator.mapping.w_avg.copy_(right["w_avg"])
    write_model(tmp_path / "converted", model)
    for loaded in (model, load_quietly(tmp_path / "converted")):
        for name, truncation in (("image", 1), ("image_psi07", 0.7)):
            if name in right:
                assert_same(loaded.generate(right["z"], truncation, right["label"]), right[name])
        assert loaded.card.origin.file == checkpoint(case).name


@pytest.mark.parametrize("case", [case for case in CASES if "feature_layer" in facts(case)])
def test_a_different_row_for_each_layer_and_the_features_on_the_way(case):
    generator = load_quietly(checkpoint(case)).generator
    right = expected(case)
    if case == "lcgan":
        rows = {kind: iter(right[f"w_plus_{kind}"][0]) for kind in ("geometry", "appearance")}
        latent = torch.cat([next(rows[slot.kind]) for slot in generator.slots])[None]
    else:
        latent = right["w_plus"].flatten(1)
    states = list(generator.run(latent))
    assert_same(states[-1].picture, right["image_w_plus"])
    errors = [(x - right["feature"]).abs().max() for x, _ in states if x.shape == right["feature"].shape]
    assert min(errors) < 1e-4 * right["feature"].abs().max()


def rewrapped(prefix, key=None):
    def write(state, path):
        renamed = {prefix + name: value for name, value in state.items()}
        torch.save({key: renamed, "step": 5} if key else renamed, path)

    return write


@pytest.mark.parametrize("case", ["nvidia-sg2-state-dict", "nvidia-sg3-state-dict"])
@pytest.mark.parametrize(
    "write",
    [
        rewrapped("module."),
        rewrapped("", "G_ema"),
        rewrapped("_orig_mod.", "state_dict"),
        lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
        lambda state, path: torch.save(state, path, pickle_protocol=5),
        lambda state, path: torch.save({name: value.double() for name, value in state.items()}, path),
        lambda state, path: torch.save({name: torch.nn.Parameter(value) for name, value in state.items()}, path),
        lambda state, path: safetensors.torch.save_file({k: v.contiguous() for k, v in state.items()}, path),
    ],
)
def test_a_state_dict_opens_however_it_was_saved_and_whatever_its_name(case, write, tmp_path):
    write(state_dict(case), tmp_path / "cat.jpg")
    with pytest.warns(posable.AssumptionWarning, match="clamp"):
        model = posable.load(tmp_path / "cat.jpg", device="cpu", precision="float32")
    assert_same(model.generate(expected(case)["z"], 1), expected(case)["image"])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_in_half_precision(dtype, tmp_path):
    halved = {name: value.to(dtype) for name, value in state_dict("nvidia-sg2-state-dict").items()}
    torch.save(halved, tmp_path / "half")
    torch.save({name: value.float() for name, value in halved.items()}, tmp_path / "full")
    half, full = (load_quietly(tmp_path / name) for name in ("half", "full"))
    assert torch.equal(half.generate(half.z_for([0])), full.generate(full.z_for([0])))


@pytest.mark.parametrize("case", ["nvidia-sg2-state-dict", "rosinality-converted", "lcgan"])
def test_a_model_that_is_not_square_draws_the_transpose_of_its_transpose(case, tmp_path):
    wide = reshaped(case, 3, 5)
    tall = {
        name: value.mT if value.ndim >= 3 or name.endswith("noise_const") else value for name, value in wide.items()
    }
    for name, value in tall.items():
        if "flow_layer.modulated_conv" in name:  # x and y change places
            tall[name] = value.flip(0)
    pictures = []
    for state in (wide, tall):
        torch.save(state, tmp_path / "model.pt")
        model = load_quietly(tmp_path / "model.pt")
        pictures.append(model.generate(model.z_for([0])))
    assert model.size == (3 * model.resolution // 5, model.resolution) == pictures[1].shape[:1:-1]
    assert_same(pictures[0], pictures[1].mT)


def test_an_early_rosinality_file_gets_seeded_noise_and_an_estimated_average(tmp_path):
    state = state_dict("rosinality-converted")["g_ema"]
    torch.save({"g_ema": {name: value for name, value in state.items() if "noises" not in name}}, tmp_path / "old.pt")
    with pytest.warns(posable.AssumptionWarning, match="noise"):
        first, second = (posable.load(tmp_path / "old.pt", device="cpu") for _ in range(2))
    assert torch.equal(first.generate(first.z_for([0])), second.generate(first.z_for([0])))
    latents = first.map(first.z_for(range(2000)), truncation=1)
    assert (first.generator.mean_latent() - latents.mean(0)).norm() < 0.1 * latents.std(0).norm()


def test_an_lcgan_run_gives_its_flow_scale(tmp_path):
    run = shutil.copytree(CASES["lcgan"], tmp_path / "run")
    arguments = run / "args.txt"
    averaged = run / "model/gen_ema_model.ckpt"
    arguments.write_text(json.dumps({"max_flow_scale": 0.25}, indent=2), "utf-8-sig", newline="\r\n")
    for source in (run, run / "model", averaged):
        assert posable.load(source).generator.config.max_flow == 0.25
    arguments.write_text("max_flow_scale: 0.25")
    with pytest.raises(posable.PosableError, match=r"args\.txt"):
        posable.load(run)
    arguments.unlink()
    averaged.rename(averaged.with_stem("gen_ema_model_best"))
    with pytest.warns(posable.AssumptionWarning, match="0.1 is assumed"):
        assert posable.load(run).card.origin.assumptions


def test_training_goes_on_from_an_authors_lcgan(pictures, tmp_path):
    model = posable.train(pictures, tmp_path / "run", from_model=CASES["lcgan"], preset="debug", steps=1)
    z = expected("lcgan")["z"]
    assert 0 < (model.generate(z, 1).cpu() - expected("lcgan")["image"]).abs().mean() < 0.05


@pytest.mark.parametrize("case", ["restyle-psp", "restyle-e4e"])
@pytest.mark.parametrize("converted", [False, True])
def test_a_restyle_encoder_takes_its_own_projects_passes(case, converted, tmp_path):
    model = load_quietly(checkpoint(case))
    reference = expected(case)
    if converted:
        write_model(tmp_path / "converted.safetensors", model)
        model = load_quietly(tmp_path / "converted.safetensors")
    resnet = ResNetFeatures(choose_placement("cpu"))
    latent = model.generator.mean_latent()
    wanted = resnet.view(reference["encoder.input"] / 127.5 - 1, model.encoder.size)
    for w, image in zip(reference["encoder.w_steps"], reference["encoder.image_steps"], strict=True):
        latent = latent + model.encoder(wanted, resnet.view(model.synthesize(latent), model.encoder.size))
        assert_same(latent[0], w.flatten())
        assert_same(model.synthesize(latent)[0], image)
