import json
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import augkit
from augkit import Settings
from augkit._run import commands, estimates, evolution, lanes, preparing
from augkit._run.cli import main
from augkit._run.presets import FAST, PRESETS
from augkit.evaluation import accuracy

SMOKE = {"preset": "smoke", "flip": False}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_search_evolve_and_train_from_the_command_line(npz, tmp_path, capsys):
    shared = [npz, "--preset", "smoke", "--seeds", "2"]
    for command in ("search", "evolve"):
        assert main([command, *shared, "--out", str(tmp_path / command), "--verdict"]) == 0
        printed = capsys.readouterr().out
        assert all(word in printed for word in ("Verdict:", "flip:", "recall", "96 train"))
        assert (tmp_path / command / "report.html").exists()
    assert "unsearched guide" in printed
    policy, guide = tmp_path / "search/policy.json", tmp_path / "evolve/guide.json"
    both = ["--policy", str(policy), "--mix", str(guide)]
    assert main(["train", *shared, "--out", str(tmp_path), *both]) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert len(result["test_accuracy"]) == len(result["val_accuracy"]) == 2
    assert result["policy"] == augkit.Policy.load(policy).to_dict()
    assert {"settings", "fingerprint", "versions", "device", "wall_time"} <= set(result)


def test_every_policy_and_mix_changes_the_training(data, device):
    trainer = preparing.prepare(data, device=device, **SMOKE)
    methods = [augkit.Method(p) for p in ("none", "cifar10", "svhn", "imagenet", "trivial", "rand")]
    methods += [augkit.Method("rand", mix) for mix in ("mixup", "cutmix", "patchmix")]
    models = lanes.side_by_side(
        trainer, augkit.Method.trained, [(one, trainer, 0) for one in methods]
    )
    assert len({model.net[-1].weight.abs().sum().item() for model in models}) == len(methods)


def test_mixing_gets_a_longer_schedule_unless_one_is_named(data, tmp_path, monkeypatch):
    monkeypatch.setattr("augkit._run.presets.FEWEST_FAST_STEPS", 1)
    monkeypatch.setitem(FAST, "fast", 1)
    few = {"flip": False, "seeds": 1, "deliver": "none", "subfolder": True, "max_train": 64}

    def steps(command, **how):
        return command(data, tmp_path, **few, **how)["steps"]

    usual, mixed = steps(augkit.train), {"": augkit.Method(), "mixed": augkit.Method(mix="cutmix")}
    assert steps(augkit.train, mix="patchmix") == steps(augkit.compare, methods=mixed) == 4 * usual
    assert steps(augkit.evolve, population=2, generations=1, verdict=False) == 4 * usual
    assert steps(augkit.train, mix="patchmix", epochs=1) == usual
    assert steps(augkit.train, mix="patchmix", max_steps=usual + 1) == usual + 1


@pytest.mark.parametrize(
    ("model", "share", "headed"), [("fast", 1 / 2, True), ("small", 2 / 3, False)]
)
def test_only_a_fast_net_mixes_with_a_guide_as_it_does_without(data, model, share, headed):
    trainer = preparing.prepare(data, model=model, **SMOKE)
    guide = evolution.unsearched_guide(data.class_names, trainer.settings)
    _, how = evolution.patchmix_training(trainer, trainer.model(), 0, guide)
    indices = torch.arange(96)
    batch = how["mix"](data.train.images.__getitem__, indices, torch.Generator().manual_seed(0))
    mixed = (batch.images != data.train.images[indices]).flatten(1).any(1)
    assert mixed.float().mean() == pytest.approx(share, abs=0.03) and ("loss" in how) == headed


def test_the_saved_model_can_be_the_first_seeds(data, tmp_path):
    result = augkit.train(data, tmp_path, epochs=5, deliver="train", **SMOKE)
    model = preparing.prepare(data, **SMOKE).model(seed=7)
    model.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True))
    assert accuracy(model, data.test) == result["test_accuracy"][0]


def own_net(classes):
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(8, classes))


@pytest.mark.parametrize("model", [own_net, "test_resnet"])
def test_the_users_model_trains_with_patchmix(data, tmp_path, model):
    result = augkit.train(data, tmp_path, model=model, mix="patchmix", epochs=15, lr=0.05, **SMOKE)
    assert result["test_accuracy"][0] > 0.6


def test_the_verdict_uses_the_users_model(data, tmp_path):
    built = []

    def factory(classes):
        built.append(classes)
        return own_net(classes)

    result = augkit.search(data, tmp_path, model=factory, verdict=True, seeds=2, **SMOKE)
    assert len(built) >= 6 and sum(result.verdict["counts"]) == len(data.verdict_val)


def test_a_pretrained_model_gets_its_own_size_and_recipe(data):
    trainer = preparing.prepare(data, model="timm/resnet18.a1_in1k", pretrained=True)
    assert trainer.data.train.images.shape[2:] == (224, 224)
    assert (trainer.steps, trainer.settings.optimizer) == (24, "adamw")
    with pytest.raises(ValueError, match="for timm names"):
        preparing.prepare(data, model=own_net, pretrained=True)


def test_what_a_worker_is_sent_holds_no_test_image(data):
    sent = pickle.dumps(preparing.prepare(data, flip=False).for_child())
    assert data.train.images[0].numpy().tobytes() in sent
    assert data.test.images[0].numpy().tobytes() not in sent


def test_fine_tuning_spares_pretrained_weights_and_resumes(data, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, _, **rest: create(name, **rest))
    monkeypatch.setattr("augkit._run.checkpoints.CHECKPOINT_SECONDS", 0)
    sizes = {"pretrained": True, "flip": True, "batch_size": 2, "max_steps": 3, "size": 16}
    trainer = replace(preparing.prepare(data, model="test_resnet", **sizes), state=tmp_path)
    before, (after, resumed) = trainer.model().state_dict(), (trainer.model(), trainer.model())
    trainer.fit(after)
    moved = {key: (value - before[key]).abs().max() for key, value in after.state_dict().items()}
    assert moved["net.fc.weight"] > 30 * moved["net.conv1.0.weight"] > 0
    assert not any(change for key, change in moved.items() if "running" in key)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(trainer.model(), name="cut", watch=lambda step: 1 / 0)
    assert len(trainer.fit(resumed, name="cut")) == 2
    torch.testing.assert_close(resumed.state_dict(), after.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("command", [augkit.search, augkit.evolve])
def test_a_search_sees_neither_test_nor_verdict_images_and_repeats(data, tmp_path, command):
    def noise(images):
        return torch.randint_like(images, 256)

    val = data.val.images.clone()
    val[data.for_verdict] = noise(val[data.for_verdict])
    Split = type(data.val)
    other = augkit.Dataset(
        data.train,
        Split(val, data.val.labels, data.for_verdict),
        Split(noise(data.test.images), data.test.labels),
        data.class_names,
    )
    a, b, c = (
        command(source, tmp_path / str(n), preset="smoke", seed=seed, device="cpu").history
        for n, (source, seed) in enumerate([(data, 0), (other, 0), (data, 1)])
    )
    assert a == b != c


def test_a_used_folder_is_refused_with_the_difference(data, arrays, tmp_path, monkeypatch):
    augkit.train(data, tmp_path, **SMOKE)
    before = files(tmp_path)
    other = arrays | {"x_train": np.roll(arrays["x_train"], 1, 2)}
    for cause, call in {
        "lr was 0.2, now 0.3": lambda: augkit.train(data, tmp_path, lr=0.3, **SMOKE),
        "data was": lambda: augkit.train(other, tmp_path, **SMOKE),
        "policy was 'none'": lambda: augkit.train(data, tmp_path, policy="svhn", **SMOKE),
        "command was 'train'": lambda: augkit.search(data, tmp_path, **SMOKE),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    monkeypatch.setattr(preparing, "code_key", lambda: "edited")
    assert augkit.train(data, tmp_path, **SMOKE)["test_accuracy"] and files(tmp_path) == before
    (tmp_path / "result.json").unlink()  # half a run of other code cannot be carried on
    with pytest.raises(ValueError, match="package code was"):
        augkit.train(data, tmp_path, **SMOKE)
    (tmp_path / "run.json").write_text("[]")
    with pytest.raises(ValueError, match="does not describe a run"):
        augkit.train(data, tmp_path, **SMOKE)


def test_a_file_of_the_users_is_never_overwritten(data, tmp_path):
    (tmp_path / "policy.json").write_text("mine")
    with pytest.raises(ValueError, match=r"already holds policy\.json"):
        augkit.search(data, tmp_path, **SMOKE)
    assert (tmp_path / "policy.json").read_text() == "mine"


def test_subfolders_reuse_an_equal_run_and_never_a_changed_one(data, tmp_path, capsys):
    def run(sign):
        weights = {"level": [sign]}

        def reward(policy):
            return weights["level"][0] * policy.sub_policies[0][0].level

        return augkit.search(data, tmp_path, reward=reward, subfolder=True, **SMOKE).out

    assert run(1) != run(-1) and "Reusing" not in capsys.readouterr().out
    run(1)
    assert "Reusing" in capsys.readouterr().out and len(list(tmp_path.iterdir())) == 2


def test_minutes_become_a_stored_number_of_candidates(data, tmp_path, monkeypatch):
    monkeypatch.setattr(estimates, "time", SimpleNamespace(perf_counter=lambda: 0))
    monkeypatch.setattr(commands, "time", SimpleNamespace(perf_counter=lambda: 0))

    def interrupt(history):
        raise KeyboardInterrupt

    monkeypatch.setattr(estimates, "search_seconds", lambda child: (10.0, 4.0))
    with pytest.raises(KeyboardInterrupt):
        augkit.search(data, tmp_path, minutes=1, watch=interrupt, **SMOKE)
    monkeypatch.setattr(estimates, "search_seconds", lambda child: (10.0, 1.0))
    assert len(augkit.search(data, tmp_path, minutes=1, **SMOKE).history) == 12
    with pytest.raises(ValueError, match="too few"):
        augkit.search(data, tmp_path / "short", minutes=0.1, **SMOKE)
    assert augkit.search(data, tmp_path / "short", minutes=0.3, **SMOKE)["candidates"] == 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--epochs", "many"], "epochs='many'"),
        (["--preset", "huge"], "'smoke', 'quick', 'gpu' or 'paper'"),
        (["--policy", "cifar"], "'cifar' is no file, nor one of none"),
        (["--model", "resnot"], "nor a timm name"),
        (["--device", "cuda:99"], "is not here"),
        (["--pretrained"], "no pretrained weights"),
        (["--child-size", "1"], "child_size='1'"),
    ],
)
def test_a_bad_option_gets_one_line(npz, tmp_path, capsys, options, cause):
    assert main(["train", npz, "--out", str(tmp_path / "run"), *options]) == 1
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1 and not (tmp_path / "run").exists()


def test_settings_read_text_as_meant_and_name_a_misspelling():
    read = Settings.of("gpu", flip="false", epochs="3", ops="Rotate, Invert")
    assert (read.flip, read.epochs, read.ops) == (False, 3, ("Rotate", "Invert"))
    assert read.population == 500 and all(Settings.of(name).preset == name for name in PRESETS)
    with pytest.raises(ValueError, match=r"'epoch'.*epochs"):
        Settings.of(epoch=3)


def test_replacing_the_preset_or_the_model_brings_its_values():
    assert Settings.of(seed=4).replace(preset="paper") == Settings.of("paper", seed=4)
    assert Settings.of("paper", lr=0.3).replace(preset="quick") == Settings.of(lr=0.3)
    small = Settings.of().replace(model="small")
    assert (small.optimizer, small.lr, small.label_smoothing) == ("sgd", 0.1, 0)
    large = Settings.of("paper", model="fast-large")
    assert (large.optimizer, large.schedule(4000)) == ("muon", Settings.of("gpu").schedule(4000))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "given", [{}, {"model": "small"}, {"model": "resnet18", "pretrained": True}]
)
def test_passing_a_default_changes_nothing(preset, given):
    usual = Settings.of(preset, **given)
    for name, value in usual.model_dump().items():
        assert (
            Settings.of(preset, **given | {name: value}) == usual == usual.replace(**{name: value})
        )


def test_train_prints_balanced_accuracy_beside_the_plain_one(data, tmp_path):
    def always_top(classes):
        net = nn.Sequential(nn.Flatten(), nn.Linear(768, classes))
        net[1].bias.data[0] = 100
        return net

    rare = replace(data, test=data.test[(data.test.labels == 0) | (torch.arange(60) < 3)])
    words = str(augkit.train(rare, tmp_path, model=always_top, lr=0, **SMOKE)).splitlines()
    assert words[1].split()[-2:] == ["test", "balanced"] and words[2].split()[-2:] == [
        "90.9",
        "33.3",
    ]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(list(Settings.model_fields)),
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=4)
    | st.lists(st.none()),
)
def test_any_value_is_refused_by_name_or_survives_storing(name, value):
    try:
        read = Settings.of(**{name: value})
    except ValueError as error:
        assert name in str(error)
    else:
        assert Settings.of(**json.loads(read.model_dump_json())) == read


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "from augkit._run.cli import main; main(['train', 'x', '--out', 'y', '--lr', 'z'])",
            "torch",
        ),
        ("import augkit; augkit.AutoAugment, augkit.PatchMix", "matplotlib papermill ray timm"),
        ("import augkit; augkit.search", "scipy.stats papermill ray timm"),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "augkit" in loaded and not set(absent.split()) & set(loaded)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (own_net(3), "pass a function"),
        (lambda classes: own_net(1000), r"logits shaped \(2, 1000\)"),
        (lambda classes: nn.Conv2d(1, 1, 1), r"images shaped \(2, 3, 16, 16\)"),
    ],
)
def test_a_model_that_does_not_fit_is_named_before_training(data, tmp_path, model, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        augkit.train(data, tmp_path / "run", model=model)
    assert not (tmp_path / "run").exists()


def test_the_final_models_settings_leave_the_child_alone(data):
    plain = preparing.prepare(data, flip=False).for_child()
    other = preparing.prepare(data, flip=False, epochs=5, batch_size=8, lr=1).for_child()
    assert other.settings == plain.settings


def test_a_failed_verdict_does_not_lose_the_search(data, tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        augkit.search(data, tmp_path, verdict=True, lr=1e6, weight_decay=1e6, epochs=4, **SMOKE)
    assert len(augkit.Policy.load(tmp_path / "state/policy.json")) == 25
