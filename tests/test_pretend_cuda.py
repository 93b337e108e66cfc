"""Every command and notebook on a pretend GPU, and proof that it objects as a real one would."""

from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
import torch
import torch._dynamo  # optimisers import it, which must not happen while CUDA is pretended
from pretend_cuda import pretend_cuda
from torch import nn

import augkit
from augkit.course import pipeline

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU is here")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: x.numpy(),
        lambda x: x[1:].float().numpy(),
        lambda x: torch.cat([x, torch.ones(3)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: nn.Linear(3, 1)(x),
        lambda x: nn.Linear(3, 1).cuda()(x.cpu()),
        lambda x: torch.tensor(0.0).add_(x.sum()),
    ],
)
def test_it_refuses_what_a_gpu_refuses(mistake):
    with pretend_cuda():
        x = torch.ones(3, device="cuda")
        assert (x[torch.arange(2)] * torch.tensor(2)).is_cuda and x.cpu().numpy().sum() == 3
        with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
            mistake(x)


@pytest.mark.parametrize(
    ("command", "how"),
    [
        ("search", {"verdict": True, "race": True, "ops": "all", "finalists": 2, "keep": 2}),
        ("search", {"reward": "scratch", "child": "small", "candidates": 2, "flip": False}),
        ("evolve", {"verdict": True, "flip": True}),
        ("train", {"precision": "float16", "policy": "rand", "mix": "patchmix"}),
        ("train", {"model": "test_resnet", "optimizer": "adamw", "mix": "cutmix", "flip": False}),
        ("compare", {"methods": {"a": augkit.Method("svhn", "mixup")}, "model": "fast-large"}),
    ],
)
def test_each_command_runs(data, tmp_path, command, how):
    with pretend_cuda() as count:
        before = count["convolutions"]
        result = getattr(augkit, command)(data, tmp_path, preset="smoke", max_train=32, **how)
    assert result["device"] == "pretend CUDA" and count["convolutions"] > before


def test_the_transforms_give_the_cpus_pixels(data):
    policy = augkit.Policy([[(op, 0.9, 7), ("Rotate", 0.3, 2)] for op in augkit.ops.PAPER_OPS])
    augment, mix = augkit.AutoAugment(policy, crop=0.2, cutout=0.3), augkit.PatchMix(3)

    def mixed(device):
        torch.manual_seed(0)
        return mix(augment(data.train.images.to(device)), data.train.labels.to(device))

    with pretend_cuda():
        there = [tensor.cpu() for tensor in mixed("cuda") if tensor.is_cuda]
    torch.testing.assert_close(there, list(mixed("cpu")), rtol=0, atol=0)


@pytest.mark.parametrize("path", pipeline.notebooks(), ids=lambda path: path.stem)
def test_each_notebook_runs(path, npz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    few = {"max_train": 32, "max_held_out": 24, "candidates": 8, "flip": False}
    cells.insert(2, f"preset, data, out, overrides = 'smoke', {npz!r}, 'out', {few}")
    names, ops = {"__name__": "__main__"}, dict(augkit.ops.OPS)
    monkeypatch.setattr("augkit.show.widgets.display", lambda *_, **__: Mock())
    try:
        with pretend_cuda():
            for cell in cells:
                exec(cell, names)
    finally:
        for name in augkit.ops.OPS.keys() - ops.keys():
            del augkit.ops.OPS[name]
    assert "pretend CUDA" in Path("out", path.name[:2], "result.json").read_text("utf-8")
