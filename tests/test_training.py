import math
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import augkit
from augkit import batches as batches_module
from augkit._data import Split
from augkit._run import checkpoints, flip, lanes
from augkit._run.preparing import prepare
from augkit.batches import Batches
from augkit.evaluation import accuracy
from augkit.muon import orthogonalised
from augkit.nets import NETS, GlobalMax
from augkit.training import Recipe, train

SMALL = {"flip": False, "batch_size": 32, "epochs": 10}


def same_weights(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize(("name", "millions"), [("wrn-40-2", 2.24), ("wrn-28-10", 36.48)])
def test_wide_resnets_have_their_published_sizes(name, millions):
    with torch.device("meta"):
        net = NETS[name](3, 10)
        assert net(torch.empty(2, 3, 32, 32)).shape == (2, 10)
    assert round(sum(w.numel() for w in net.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize("precision", ["auto", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", ["fast", "small"])
def test_training_learns(data, device, precision, name):
    trainer = prepare(data, device=device, precision=precision, model=name, **SMALL).for_steps(40)
    losses = trainer.fit(model := trainer.model())
    assert len(losses) == 40 and losses[-5:].mean() < 0.8 * losses[0]
    assert accuracy(model, data.val) > 0.9


def test_the_loop_takes_a_plain_loader(data):
    model = prepare(data, device="cpu").model()
    loader = DataLoader(TensorDataset(data.train.images, data.train.labels), 8)
    assert len(train(model, loader)) == 12 and accuracy(model, data.val) > 0.9


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 9), (3, 7, 5), (1, 28, 44)])
@pytest.mark.parametrize("name", ["fast-small", "fast", "fast-large"])
def test_the_fast_nets_take_any_shape(name, shape):
    images = torch.arange(24, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, *shape)
    trainer = prepare((images, torch.arange(24) % 2), model=name, flip=True).for_steps(2)
    assert trainer.fit(trainer.model()).isfinite().all()


def test_whitening_makes_its_patterns_equally_loud_and_never_learns(data):
    trainer = prepare(data, device="cpu", **SMALL).for_steps(2)
    before, after = trainer.model(), trainer.model()
    trainer.fit(after)
    assert torch.equal(before.net[0].weight, after.net[0].weight)
    pixels = (data.train.images - before.mean) / before.std
    answers = (
        nn.functional.conv2d(pixels, before.net[0].weight[:16], stride=3)
        .movedim(1, -1)
        .flatten(0, 2)
    )
    assert torch.allclose(answers.T @ answers / len(answers), torch.eye(16), atol=0.05)


def test_local_contrast_keeps_a_loud_edge_from_drowning_the_rest(data):
    model = prepare(data, model="fast-large", device="cpu", flip=False).model()
    images = data.train.images[:8].clone()
    images[..., 4:12, 4:12] = 255
    whitened = model.net[0](model.prepared(images))
    before, after = (x.square().mean(1).sqrt() for x in (whitened, model.net[1](whitened)))
    assert before.max() > 2 * before.median() and after.max() < 1.2 * after.median()


@pytest.mark.parametrize(
    ("images", "classes", "gain"), [(500, 43, 1), (10**6, 2, 2), (10**6, 1000, 10)]
)
def test_the_scale_of_the_logits_has_limits(images, classes, gain):
    (pool := GlobalMax()).fit(images, classes)
    assert pool(torch.full((1, 1, 2, 2), 8.0)).item() == pytest.approx(math.sqrt(gain))


def test_more_images_and_classes_get_larger_logits_which_the_stored_model_keeps(data, tmp_path):
    assert prepare(data).model().net[-2].scale == 1 / 8
    images = np.random.default_rng(0).integers(0, 256, (4000, 4, 4, 3), dtype=np.uint8)
    how = {"model": "fast", "flip": False, "epochs": 1, "seeds": 1, "deliver": "train"}
    run = augkit.train((images, np.arange(4000) % 100), tmp_path, **how)
    scale = math.sqrt(run["images"]["train"] * 100 / 80_000) / 8
    assert run.model().net[-2].scale.item() == pytest.approx(scale) and scale > 1.5 / 8


def test_muon_evens_out_singular_values():
    matrix = torch.linalg.qr(torch.randn(20, 4)).Q.T * torch.tensor([[1], [0.5], [0.1], [0.04]])
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert values.min() > 0.6 and values.max() < 1.25


def test_small_datasets_get_enough_steps_and_large_ones_a_cap():
    usual = augkit.Settings.of()
    assert [usual.schedule(n) for n in (400, 4000, 50_000)] == [(48, 800), (128, 1250), (128, 5000)]
    assert usual.replace(epochs=2).schedule(400) == (48, 17)
    assert usual.replace(epochs=160).schedule(6400) == (128, 8000)
    assert usual.replace(model="small").schedule(4000) == (128, 5000)


def test_auto_precision_is_half_only_where_the_hardware_has_it(monkeypatch):
    for has, expected in [(True, torch.bfloat16), (False, torch.float32)]:
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has=has: {"avx512_bf16": has})
        assert Recipe().number_type(torch.device("cpu")) == expected
        assert Recipe("sgd").number_type(torch.device("cpu")) == torch.float32
    # A T4 says yes to bfloat16 only when emulation counts.
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation
    )
    assert Recipe().number_type(torch.device("cuda")) == torch.float16


def test_each_epoch_shows_each_image_once_and_any_step_can_be_first(monkeypatch):
    monkeypatch.setattr(batches_module, "CHUNK_PIXELS", 3 * 4 * 16)
    split = Split(torch.randint(256, (10, 1, 4, 4), dtype=torch.uint8), torch.arange(10))
    batches = Batches(split, augkit.Augment(crop=0.25), steps=10, batch_size=4)
    whole = list(batches.starting_at(0))
    epochs = torch.cat([labels for _, labels in whole]).view(4, 10)
    assert (epochs.sort().values == torch.arange(10)).all() and len(epochs.unique(dim=0)) == 4
    for step in range(10):
        for ours, theirs in zip(batches.starting_at(step), whole[step:], strict=True):
            assert all(map(torch.equal, ours, theirs))


def with_dropout(classes):
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.Linear(3 * 16 * 16, classes))


def stop_at(last):
    def watch(step):
        if step == last:
            raise KeyboardInterrupt

    return watch


@pytest.mark.parametrize(
    "how",
    [{"model": "fast"}, {"model": "small"}, {"model": with_dropout}, {"precision": "float16"}],
)
def test_a_resumed_training_ends_as_an_unbroken_one(data, tmp_path, monkeypatch, how):
    monkeypatch.setattr(checkpoints, "CHECKPOINT_SECONDS", 0)
    trainer = replace(prepare(data, device="cpu", **how, **SMALL).for_steps(12), state=tmp_path)
    unbroken, resumed = trainer.model(), trainer.model(seed=99)
    losses = trainer.fit(unbroken)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(trainer.model(), name="run", watch=stop_at(7))
    assert torch.equal(trainer.fit(resumed, name="run"), losses[7:])
    assert same_weights(unbroken, resumed)


def test_on_drive_checkpoints_are_rare_and_written_in_place(data, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "DRIVES", [tmp_path.resolve()])
    clock, written = count(step=100), []
    monkeypatch.setattr(checkpoints, "time", type("Clock", (), {"monotonic": clock.__next__}))
    monkeypatch.setattr(Path, "write_bytes", lambda path, _: written.append(path.name))
    trainer = replace(prepare(data, **SMALL).for_steps(20), state=tmp_path)
    trainer.fit(trainer.model(), name="run")
    assert written == ["run-running.pt"] * 2


def test_results_do_not_depend_on_the_number_of_lanes(data, monkeypatch):
    trainer = prepare(data, device="cpu", **SMALL | {"epochs": 2})

    def models(number):
        monkeypatch.setattr(lanes, "count_lanes", lambda _: number)
        tasks = [
            (augkit.Method("cifar10", mix), trainer, 1) for mix in ("none", "cutmix", "patchmix")
        ]
        return lanes.side_by_side(trainer, augkit.Method.trained, tasks)

    threads = torch.get_num_threads()
    assert all(map(same_weights, models(1), models(3)))
    assert torch.get_num_threads() == threads


def test_an_error_in_one_lane_stops_the_others(data, monkeypatch):
    monkeypatch.setattr(lanes, "count_lanes", lambda _: 2)
    endless = prepare(data, device="cpu", **SMALL).for_steps(10**6)

    def work(fails):
        if fails:
            raise ValueError("broken")
        endless.fit(endless.model())

    with pytest.raises(ValueError, match="broken"):
        lanes.side_by_side(endless, work, [(False,), (True,)])


def test_flip_is_on_for_symmetric_classes_and_off_for_mirror_images(arrays, data):
    trainer, decision = flip.settled(prepare(data, epochs=10))
    assert trainer.settings.flip is True and "on 156 images" in decision["reason"]
    arrows = dict(arrays, class_names=["left", "right"])
    for split in ("train", "val", "test"):
        images, labels = arrays[f"x_{split}"] // 3, arrays[f"y_{split}"] % 2
        for row in range(3, 13):  # a diagonal, which rises or falls
            images[labels == 0, row, row] = images[labels == 1, row, 15 - row] = 255
        arrows |= {f"x_{split}": images, f"y_{split}": labels}
    assert flip.settled(prepare(arrows, epochs=20))[1]["flip"] is False

    def blind_to_sides(classes):
        return nn.Sequential(nn.AdaptiveAvgPool2d((16, 1)), nn.Flatten(), nn.Linear(48, classes))

    assert flip.settled(prepare(arrows, epochs=20, model=blind_to_sides))[1]["flip"] is True


@pytest.mark.parametrize(
    ("images", "plain", "mirrored", "on"),
    [(15, 15, 12, False), (76, 38, 45, True), (1000, 700, 690, True), (1000, 900, 850, False)],
)
def test_mirrored_no_worse_means_on(images, plain, mirrored, on):
    right = [torch.arange(images) < n for n in (plain, mirrored)]
    assert flip.decide(*right, torch.tensor(np.zeros(images, int)), "fast")["flip"] is on


def test_the_child_gets_few_small_images_and_no_test_split(data):
    child = prepare(data, child_images=30, child_size=8, flip=True).for_child()
    assert child.data.train.images.shape == (30, 3, 8, 8) and len(child.data.test) == 0
    assert torch.equal(child.data.search_val.labels, data.search_val.labels)
