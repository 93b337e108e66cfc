"""Replayed steps, and trainings that share a GPU. All of it needs a real one."""

from functools import partial
from unittest.mock import patch

import pytest
import torch

from augkit import Method
from augkit._run.lanes import side_by_side
from augkit._run.preparing import prepare
from augkit._run.trainer import Trainer

pytestmark = pytest.mark.gpu


@pytest.fixture
def trainer(data):
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield prepare(data, device="cuda", flip=False, precision="bfloat16").for_steps(12)


def weights(trainer, method, seed):
    return torch.cat([w.flatten() for w in method.trained(trainer, seed).parameters()]).detach()


def distance(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


@pytest.mark.parametrize("mix", ["none", "patchmix", "cutmix"])
def test_replayed_steps_end_where_plain_ones_do(trainer, mix):
    trainer, method = trainer.changed(precision="float32", lr=0.02), Method("cifar10", mix)
    assert trainer.replays
    replayed = weights(trainer, method, 0)
    with patch.object(Trainer, "replays", False):
        plain, shorter = weights(trainer, method, 0), weights(trainer.for_steps(11), method, 0)
    assert distance(replayed, plain) < distance(shorter, plain) / 3


def test_trainings_that_share_a_gpu_end_as_they_do_alone(trainer):
    train = partial(weights, trainer, Method("cifar10", "patchmix"))
    together = side_by_side(trainer, train, [(seed,) for seed in range(40)])
    for seed in (0, 7, 33, 39):
        assert distance(together[seed], train(seed)) < 1e-3


def test_float16_takes_plain_steps(trainer):
    assert not trainer.changed(precision="float16").replays
