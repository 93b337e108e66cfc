"""From a folder of photos to a model that predicts. A tiny random net stands in for timm's."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.transforms import v2

import augkit
from augkit import Method, Policy, Result
from augkit._data import splitting
from augkit._run import auto, experiments, frozen
from augkit._run.bank import Bank
from augkit._run.cli import main
from augkit._run.flip import free_turns
from augkit._run.preparing import prepare
from augkit.controller import Space
from augkit.evaluation import accuracy
from augkit.probe import Views, cross_validate

NAMES = ["=SUM(A1)", "green", "sky, blue"]
SMOKE = {"preset": "smoke", "model": "auto", "keep": 2, "finalists": 2}
CREATE = timm.create_model


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    def create(name, pretrained=False, num_classes=3):
        if name.startswith("local-dir"):
            return CREATE(name, pretrained)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            (net := CREATE(name)).reset_classifier(num_classes)
            return net

    monkeypatch.setattr(timm, "create_model", create)
    monkeypatch.setattr(auto, "PRETRAINED", "test_resnet.r160_in1k")
    yield
    frozen.trunk_of.cache_clear()


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Blotches of mixed sizes. The class is the colour that is strongest."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for n in range(60):
        pixels = rng.integers(0, 140, (5, 5, 3), dtype=np.uint8)
        pixels[..., n % 3] += 100
        (folder := root / NAMES[n % 3]).mkdir(exist_ok=True)
        Image.fromarray(pixels).resize((130 + n, 140)).save(folder / f"{n}.jpg")
    return root


def predicted(capsys, *words):
    capsys.readouterr()
    code = main(["predict", *map(str, words)])
    printed = capsys.readouterr()
    return code, list(csv.DictReader(io.StringIO(printed.out))), printed.err


def test_photos_get_a_pretrained_net_a_verdict_and_a_model(photos, tmp_path, capsys):
    result = augkit.search(photos, tmp_path, verdict=True, race=True, seeds=2, **SMOKE)
    named = "test_resnet.r160_in1k, pretrained, frozen"
    assert named in capsys.readouterr().out and named in str(result)
    assert "fast" in result["why_this_model"] and result["settings"]["reward"] == "bank"
    assert result.verdict["cross_validated"] and sum(result.verdict["counts"]) == 36 + 6
    about = result["delivered"]
    assert (about["images"], about["method"]) == (48, result.verdict["use"])
    assert about["shape"] == [3, 160, 160] and about["view"][1:] == [0.95, "bilinear"]
    test = augkit.load_dataset(photos, size=160, centre=0.95, interpolation="bilinear").test
    assert accuracy(result.model(), test) == about["accuracy"] > 0.9

    code, rows, _ = predicted(capsys, tmp_path, photos)
    assert code == 0 and len(rows) == 60 and list(rows[0]) == ["path", "label", "probability"]
    assert {row["label"] for row in rows} == {"'=SUM(A1)", *NAMES[1:]}
    assert sum(row["label"].lstrip("'") == Path(row["path"]).parent.name for row in rows) > 56

    plain = timm.create_model(f"local-dir:{tmp_path / 'timm'}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(plain)
    x = timm.data.create_transform(**config)(Image.open(rows[0]["path"]))
    sure, label = plain(x[None])[0].softmax(0).max(0)
    assert plain.pretrained_cfg["label_names"][label] == NAMES[0]
    assert sure.item() == pytest.approx(float(rows[0]["probability"]), abs=0.05)
    assert augkit.search(photos, tmp_path, verdict=True, race=True, seeds=2, **SMOKE) == result


@pytest.mark.parametrize("how", [{"mix": "patchmix"}, {"mix": "mixup"}, {"stream": True}])
def test_the_frozen_net_trains_with_mixes_and_from_disk(photos, tmp_path, how):
    result = augkit.train(photos, tmp_path, policy="trivial", **how, **SMOKE)
    assert result["settings"]["learns"] == "head" and result["delivered"]["accuracy"] > 0.9


def test_evolve_leaves_the_recommended_model(photos, tmp_path):
    result = augkit.evolve(photos, tmp_path, verdict=True, **SMOKE)
    assert result["delivered"]["method"] == result.verdict["use"] and not result.model().training


def blind(monkeypatch):
    monkeypatch.setattr(frozen.Trunk, "computed", lambda _, x: torch.zeros(len(x), 96))


def test_fast_is_chosen_where_it_validates_better(photos, tmp_path, monkeypatch):
    blind(monkeypatch)
    result = augkit.train(photos, tmp_path, epochs=10, **SMOKE)
    assert result["settings"]["model"] == "fast" and result["delivered"]["shape"] == [3, 64, 64]


def test_the_last_layers_learn_where_that_validates_better(photos, tmp_path, monkeypatch):
    blind(monkeypatch)
    monkeypatch.setattr(auto, "ROOM", 1)
    how = {"model": auto.PRETRAINED, "pretrained": True, "epochs": 12, "flip": False}
    result = augkit.train(photos, tmp_path, **SMOKE | how)
    before, after = timm.create_model(auto.PRETRAINED).state_dict(), result.model().net.state_dict()
    moved = [key for key in before if "fc" not in key and not torch.equal(before[key], after[key])]
    assert result["settings"]["learns"] == "last"
    assert moved and all(key.startswith(("layer3", "layer4")) for key in moved)


def test_without_a_network_it_says_so_and_goes_on(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: 1 / 0)
    result = augkit.search(photos, tmp_path / "auto", **SMOKE)
    for text in (capsys.readouterr().out, str(result)):
        assert "fast, trained from scratch" in text and "could not be downloaded" in text
    with pytest.raises(OSError, match="could not be downloaded"):
        augkit.train(photos, tmp_path / "named", model="resnet18", pretrained=True)


@pytest.mark.parametrize("how", [{"size": 32}, {"model": "fast"}, {"lr": 0.1}])
def test_small_images_and_a_set_recipe_download_nothing(photos, tmp_path, monkeypatch, how):
    monkeypatch.setattr(frozen.Trunk, "__init__", lambda *_: pytest.fail("it was downloaded"))
    assert augkit.train(photos, tmp_path, **SMOKE | how)["settings"]["model"] == "fast"
    assert augkit.Settings.of("smoke").model == "fast-small"


def test_the_bank_prefers_the_op_that_matches_a_shift(photos):
    data = augkit.load_dataset(photos)
    shifted = replace(data, val=replace(data.val, images=255 - data.val.images))
    trainer = prepare(shifted, model=auto.PRETRAINED, pretrained=True, learns="head")
    bank = Bank(trainer, space := Space(("Invert", "Rotate", "Hue")))
    assert max(space.ops, key=lambda op: bank.reward(Policy([[(op, 1, 5)]]))) == "Invert"


def test_folds_keep_groups_whole_so_twins_cannot_vouch_for_each_other():
    units, rng = np.arange(120) // 3, torch.Generator().manual_seed(0)
    labels = torch.from_numpy(units % 2)
    features = torch.randn(40, 200, generator=rng).repeat_interleave(3, 0)  # they say nothing
    views = Views(features, torch.eye(2)[labels], torch.arange(120))

    def score(units):
        folds = torch.from_numpy(splitting.folds(labels.numpy(), units, 5, 0))
        assert folds.bincount().tolist() == [24] * 5
        return (cross_validate(nn.Linear(200, 2), views, folds) == labels).double().mean()

    assert score(units) < 0.7 and score(np.arange(120)) > 0.9


def test_a_validation_split_that_was_given_is_not_pooled(data, photos):
    how = {"model": auto.PRETRAINED, "pretrained": True, "learns": "head"}
    assert experiments.can_cross(prepare(photos, **how))
    assert not experiments.can_cross(prepare(data, **how))


def test_the_delivered_model_trains_on_validation_images_and_on_no_test_image(data, tmp_path):
    def weights(name, **splits):
        changed = {k: replace(v, images=255 - v.images) for k, v in splits.items()}
        result = augkit.train(replace(data, **changed), tmp_path / name, preset="smoke", flip=False)
        return result.model().net[-1].weight

    plain = weights("plain")
    assert torch.equal(plain, weights("test", test=data.test))
    assert not torch.equal(plain, weights("val", val=data.val))


def test_a_free_invariance_is_on_for_every_image(photos, arrays, tmp_path):
    how = {"size": 16, "epochs": 10, "race": True}
    found = augkit.search(photos, tmp_path, **SMOKE | how).found_policy
    assert {tuple(step.op for step in sub[2:]) for sub in found.sub_policies} == {
        ("VerticalFlip", "QuarterTurn")
    }
    grey = {
        k: v.max(3) if k.startswith("x_") else v for k, v in arrays.items()
    }  # only the row tells
    assert (
        free_turns(prepare(grey, preset="smoke", epochs=30), ("VerticalFlip", "QuarterTurn")) == []
    )


def test_predict_names_bad_files_and_does_the_others(photos, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    augkit.train(photos, "run", preset="smoke", size=16, epochs=10)
    good = next((photos / "green").iterdir())
    shutil.copy(good, "=1+1.jpg")
    Image.open(good).convert("L").save("grey.png")
    Path("cut.jpg").write_bytes(good.read_bytes()[:700])
    Path("empty").mkdir()
    bad = ["cut.jpg", "absent.png", "empty"]
    code, rows, errors = predicted(capsys, "run", *bad, "=1+1.jpg", "grey.png")
    assert code == 1 and [row["path"] for row in rows] == ["./=1+1.jpg", "grey.png"]
    assert rows[0]["label"] == "green" and all(f"augkit: {name}:" in errors for name in bad)
    Path("run/model.pt").write_bytes(b"no weights")
    assert "damaged" in predicted(capsys, "run", "grey.png")[2]


def test_the_model_of_a_released_run_predicts(tmp_path, capsys):
    stored = Path(__file__).parent / "fixtures" / "runs-1"
    with pytest.raises(FileNotFoundError, match="`augkit train` makes one"):
        Result(stored / "search").model()
    expected = json.loads((stored / "model" / "logits.json").read_bytes())
    images = torch.arange(2 * 3 * 16 * 16).remainder(251).byte().view(2, 3, 16, 16)
    logits = Result(stored / "model").model()(images)
    torch.testing.assert_close(logits, torch.tensor(expected), rtol=0, atol=1e-4)
    Image.fromarray(images[0].permute(1, 2, 0).numpy()).save(tmp_path / "a.png")
    code, (row,), errors = predicted(capsys, stored / "model", tmp_path)
    assert code == 0 and "16×16" in errors
    assert float(row["probability"]) == pytest.approx(logits[0].softmax(0).max().item(), abs=1e-3)


def own_net(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(768, classes))


def test_a_network_of_ones_own_is_rebuilt_by_its_function(data, tmp_path):
    result = augkit.train(data, tmp_path, model=own_net, preset="smoke")
    with pytest.raises(ValueError, match=r"\.model\(own_net\)"):
        result.model()
    assert accuracy(result.model(own_net), data.test) == result["delivered"]["accuracy"]


NORMALISE = ([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [transforms.ToTensor(), transforms.Normalize(*NORMALISE)],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*NORMALISE)],
        [transforms.RandomErasing(0.5, (1e-9, 1e-9)), transforms.Lambda(lambda x: x * 1)],
        [transforms.Resize(64, transforms.InterpolationMode.NEAREST)],
    ],
)
def test_any_torchvision_pipeline_gives_its_pixels(data, steps):
    pipeline = transforms.Compose([transforms.RandomVerticalFlip(1), *steps])
    augment = Method(pipeline).augment(prepare(data, flip=False))
    made = augment(data.train.images[:4], generator=torch.Generator())
    gap = (made.float() - data.train.images[:4].flip(2)).abs().mean()
    assert made.dtype == torch.uint8 and gap < (14 if "Resize" in str(steps) else 0.01)


def test_my_pipeline_is_a_rival_on_the_command_line(npz, tmp_path, capsys):
    mine = tmp_path / "mine.py"
    mine.write_text("import timm\ntransform = timm.data.create_transform(16, is_training=True)\n")

    def run(out):
        words = ["--policy", str(mine), "trivial", "--mix", "cutmix", "--preset", "smoke"]
        assert main(["compare", npz, "--out", str(tmp_path / out), *words]) == 0
        return Result(tmp_path / out)["methods"]

    assert list(first := run("a")) == ["none", str(mine), "trivial", "cutmix"] and run("b") == first
    assert "trivial against none" in capsys.readouterr().out
    mine.write_text("transform = lambda image: None\n")
    assert main(["train", npz, "--out", str(tmp_path / "c"), "--policy", str(mine)]) == 1
    assert "not NoneType" in capsys.readouterr().err
