"""The paths to the papers' own scale, each proved by a short run on local data."""

import multiprocessing
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image

import augkit
from augkit import batches
from augkit._run import cli
from augkit._run.evolution import unsearched_guide
from augkit._run.preparing import prepare

SIZES = {"preset": "smoke", "device": "cpu", "flip": True}


@pytest.fixture(scope="module")
def photos(arrays, tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for n, (image, label) in enumerate(zip(arrays["x_train"], arrays["y_train"], strict=True)):
        (folder := root / f"classe é {label}").mkdir(exist_ok=True)
        Image.fromarray(image).resize((40 + n % 7, 36)).save(folder / f"{n}.jpg")
    return root


def weights(result):
    return torch.cat([x.flatten() for x in torch.load(result.out / "model.pt").values()])


@pytest.mark.parametrize("mix", ["none", "cutmix", "guide"])
def test_streaming_trains_the_very_same_model(photos, tmp_path, monkeypatch, mix):
    monkeypatch.setattr(batches, "CHUNK_PIXELS", 2 * 20 * 24 * 24)  # several chunks of two steps
    names = augkit.load_dataset(photos).class_names
    mix = unsearched_guide(names, augkit.Settings.of()) if mix == "guide" else mix
    how = SIZES | {"size": 24, "policy": "imagenet", "mix": mix, "epochs": 3}
    held = augkit.train(photos, tmp_path / "held", **how)
    streamed = augkit.train(photos, tmp_path / "streamed", stream=True, memory_gb=1e-6, **how)
    assert torch.equal(weights(held), weights(streamed))
    assert all(held[key] == streamed[key] for key in ("fingerprint", "test_accuracy"))


def test_spawned_workers_resume_in_the_middle_of_a_chunk(photos, monkeypatch):
    def batches_of(stream):
        trainer = prepare(photos, size=24, stream=stream, **SIZES)
        augment = augkit.Method("imagenet").augment(trainer)
        return list(batches.Batches(trainer.on_device, augment, 5, 8).starting_at(3))

    spawn = multiprocessing.get_context("spawn")
    monkeypatch.setattr(multiprocessing.context._default_context, "_actual_context", spawn)
    torch.testing.assert_close(batches_of(True), batches_of(False), rtol=0, atol=0)


def test_a_folder_past_the_memory_limit_streams_into_a_timm_model(photos, tmp_path, capsys):
    command = ["train", str(photos), "--out", str(tmp_path), "--model", "resnet10t", "--size", "64"]
    command += ["--preset", "smoke", "--memory-gb", "0.001"]
    assert cli.main(command) == 1 and "stream=true" in capsys.readouterr().err
    assert cli.main([*command, "--stream"]) == 0
    assert augkit.Result(tmp_path)["images"] == {"train": 60, "val": 18, "test": 18}


@pytest.mark.parametrize("command", [augkit.search, augkit.evolve])
def test_searches_find_the_same_in_a_streamed_folder(photos, tmp_path, command):
    held = command(photos, tmp_path / "held", verdict=True, **SIZES)
    streamed = command(photos, tmp_path / "streamed", verdict=True, stream=True, **SIZES)
    assert (held.history, held.verdict) == (streamed.history, streamed.verdict)
    assert (streamed.out / "report.html").exists()


def test_a_streamed_folder_is_never_in_memory_whole(photos, monkeypatch):
    monkeypatch.setattr("augkit._data.dataset.BLOCK_BYTES", 2**19)
    tracemalloc.start()
    data = augkit.load_dataset(photos, size=256, stream=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < np.prod(data.train.images.shape) / 3


def test_what_cannot_stream_is_named(photos, npz, tmp_path):
    with pytest.raises(ValueError, match="stream needs image files"):
        augkit.load_dataset(npz, stream=True)
    with pytest.raises(ValueError, match="child_size"):
        augkit.search(photos, tmp_path / "run", stream=True, memory_gb=1e-6, **SIZES)
    for name in "ab":
        (tmp_path / "cut" / name).mkdir(parents=True)
        for n, path in enumerate(sorted(photos.glob("*/*.jpg"))[:8]):
            (tmp_path / "cut" / name / f"{n}.jpg").write_bytes(path.read_bytes() + name.encode())
    (tmp_path / "cut/b/7.jpg").write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match=r"7\.jpg"):
        augkit.load_dataset(tmp_path / "cut", stream=True)


@pytest.mark.parametrize(
    ("name", "side", "image", "label", "splits", "total"),
    [
        ("svhn-full", 32, "image", "label", ["train", "test", "extra"], 36),
        ("cifar100", 32, "img", "fine_label", ["train", "test"], 24),
        ("tiny-imagenet", 64, "image", "label", ["train", "valid"], 24),
    ],
)
def test_the_paper_preset_runs_on_the_papers_datasets(
    tmp_path, monkeypatch, name, side, image, label, splits, total
):
    """The papers' models, ops and rewards, for a step each, on tables with the Hub's columns."""
    datasets, rng = pytest.importorskip("datasets"), np.random.default_rng(0)
    kinds = datasets.Features({image: datasets.Image(), label: datasets.ClassLabel(2)})

    def table():
        pixels = rng.integers(256, size=(12, side, side, 3), dtype=np.uint8)
        columns = {image: list(map(Image.fromarray, pixels)), label: [0, 1] * 6}
        return datasets.Dataset.from_dict(columns, kinds)

    monkeypatch.setattr("augkit._data.hub.fetch", lambda _: {s: table() for s in splits})
    assert sum(map(len, augkit.load_dataset(name).splits.values())) == total
    short = {"preset": "paper", "flip": False, "seeds": 1, "verdict": False, "max_held_out": 4}
    short |= {"max_steps": 1, "child_max_steps": 1, "batch_size": 2, "child_batch_size": 2}
    few = {"candidates": 2, "rescores": 0, "population": 2, "generations": 1, "fitness_images": 1}
    few |= {"deliver": "none"}
    policy = augkit.search(name, tmp_path / "search", **short, **few).policy
    guide = augkit.evolve(name, tmp_path / "evolve", **short, **few).guide
    assert (policy.size, policy.cutout) == ((side, side), 0.5)
    if name == "svhn-full":  # the final training is the same for all three, and the slowest part
        trained = augkit.train(name, tmp_path / "train", policy=policy, mix=guide, **short)
        assert len(weights(trained)) > 36e6  # WRN-28-10
