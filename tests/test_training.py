import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

import augkit
from augkit.datasets import Split
from augkit.models import OUR_MODELS
from augkit.preparing import prepare
from augkit.training import Batches, accuracy, finish, loop, side_by_side
from augkit.training import batches as batches_module

SMALL = {"flip": False, "batch_size": 32, "epochs": 10}


def same_weights(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.parametrize(("name", "millions"), [("wrn-40-2", 2.24), ("wrn-28-10", 36.48)])
def test_wide_resnets_have_their_published_sizes(name, millions):
    with torch.device("meta"):
        net = OUR_MODELS[name](3, 10)
        assert net(torch.empty(2, 3, 32, 32)).shape == (2, 10)
    assert round(sum(w.numel() for w in net.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize("precision", ["auto", "float16", "bfloat16"])
def test_training_learns(data, device, precision):
    trainer = prepare(data, device=device, precision=precision, **SMALL | {"epochs": 20})
    model = trainer.model()
    losses = finish(trainer.job(model))
    assert len(losses) == 60 and losses[-5:].mean() < losses[0] / 4
    assert accuracy(model, data.val) > 0.9


def test_auto_precision_is_half_only_where_the_hardware_has_it(monkeypatch):
    assert loop.number_type("auto", torch.device("cpu")) == torch.float32
    # A T4 says yes to bfloat16 only when emulation counts.
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation
    )
    assert loop.number_type("auto", torch.device("cuda")) == torch.float16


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


@pytest.mark.parametrize("model", ["small", with_dropout])
def test_a_resumed_training_ends_as_an_unbroken_one(data, tmp_path, monkeypatch, model):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    trainer = replace(prepare(data, model=model, device="cpu", **SMALL), state=tmp_path)
    unbroken, resumed = trainer.model(), trainer.model(seed=99)
    losses = finish(trainer.job(unbroken))
    for step in trainer.job(trainer.model(), name="run"):
        if step == 7:
            break
    job = trainer.job(resumed, name="run")
    assert next(job) == 8
    assert torch.equal(finish(job), losses) and same_weights(unbroken, resumed)


def test_results_do_not_depend_on_the_number_of_lanes(data):
    trainer = prepare(data, device="cpu", **SMALL | {"epochs": 2})

    def losses(lanes):
        methods = [augkit.Method("cifar10", mix) for mix in ("none", "cutmix", "patchmix")]
        jobs = [method.training(trainer, seed=1) for method in methods]
        return side_by_side(jobs, trainer.device, lanes)

    threads = torch.get_num_threads()
    assert all(map(same_weights, losses(1), losses(3)))
    assert torch.get_num_threads() == threads


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_graphs_on_streams_train_as_plain_steps_do(data):
    trainer = prepare(data, precision="float32", lr=0.01, **SMALL | {"epochs": 4})
    models = [trainer.model(seed) for seed in range(10)]
    plain = copy.deepcopy(models)
    for model in plain:
        model.ours = False
    together = trainer.run([trainer.job(model, seed=n) for n, model in enumerate(models)])
    for n, model in enumerate(plain):
        assert torch.allclose(finish(trainer.job(model, seed=n)), together[n], atol=0.02)


def test_an_error_in_one_job_stops_the_others():
    def endless():
        while True:
            yield 0

    def failing():
        yield 0
        raise ValueError("broken")

    with pytest.raises(ValueError, match="broken"):
        side_by_side([endless(), failing()], torch.device("cpu"), 2)


def test_flip_is_on_for_symmetric_classes_and_off_for_mirror_images(arrays, data):
    assert prepare(data, child_batch_size=32, child_epochs=20).flip["flip"] is True
    arrows = dict(arrays, class_names=["left", "right"])
    for split in ("train", "val", "test"):
        images, labels = arrays[f"x_{split}"] // 3, arrays[f"y_{split}"] % 2
        for row in range(3, 13):  # a diagonal, which rises or falls
            images[labels == 0, row, row] = images[labels == 1, row, 15 - row] = 255
        arrows |= {f"x_{split}": images, f"y_{split}": labels}
    decision = prepare(arrows, child_batch_size=32, child_epochs=40).flip
    assert decision["flip"] is False and "chance" not in decision["reason"]


def test_the_child_gets_few_small_images_and_no_test_split(data):
    child = prepare(data, child_images=30, child_size=8, flip=True).for_child()
    assert child.data.train.images.shape == (30, 3, 8, 8) and len(child.data.test) == 0
    assert torch.equal(child.data.search_val.labels, data.search_val.labels)
