"""The six ops beyond the paper: against torchvision, on both sets of kernels, and exported."""

import pickle

import pytest
import torch
from torchvision.transforms.functional import pil_to_tensor, to_pil_image
from torchvision.transforms.v2 import functional as TF

import augkit
from augkit import AutoAugment, Policy
from augkit._kernels import batched
from augkit._kernels.apply import apply_plan
from augkit.ops import OPS, PHOTO_OPS, apply_op
from augkit.show.images import photos


def noise(*shape):
    return torch.randint(256, shape, generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


@pytest.mark.parametrize("op", PHOTO_OPS)
@pytest.mark.parametrize("shape", [(3, 32, 32), (3, 37, 50), (1, 28, 28), (3, 90, 1), (1, 1, 200)])
def test_both_kernel_sets_give_the_plain_functions_pixels(op, shape, device):
    images = noise(60, *shape)
    augment = AutoAugment(Policy([[(op, 1, level)] for level in range(10)], fill=7))
    plan = augment.draw(len(images), *shape[1:], torch.Generator().manual_seed(0))
    there, ours = images.to(device), apply_plan(images, plan)
    assert torch.equal(batched.run(there, plan.steps, there).cpu(), ours)
    if op != "Noise":
        plain = [apply_op(images, op, n // 2, 1 - n % 2 * 2, fill=7) for n in range(20)]
        assert (torch.stack(plain) == ours).flatten(2).all(2).any(0).all()


def test_they_do_what_torchvision_does():
    images = noise(2, 3, 40, 40)
    assert torch.equal(apply_op(images, "VerticalFlip", 0), TF.vertical_flip(images))
    assert torch.equal(apply_op(images, "QuarterTurn", 0, -1), images.rot90(-1, (2, 3)))
    for level in range(1, 10):
        for sign in (1, -1):
            theirs = 255 * TF.adjust_hue(images / 255, sign * 0.02 * level)
            assert (apply_op(images, "Hue", level, sign) - theirs).abs().max() < 0.51
        theirs = TF.gaussian_blur(images.float(), 9, 0.2 * level)
        assert (apply_op(images, "Blur", level) - theirs)[..., 4:-4, 4:-4].abs().max() < 2.5


def test_noise_is_unbiased_and_new_for_each_value_and_image():
    grey = torch.full((8, 3, 64, 64), 128, dtype=torch.uint8)
    added = AutoAugment(Policy([[("Noise", 1, 5)]]))(grey).float() - 128
    assert abs(added.mean()) < 0.3 and added.std().item() == pytest.approx(15, abs=0.3)
    planes = torch.cat([added, added.roll(1, 3), added.roll(1, 2)]).view(72, -1)
    assert (planes.corrcoef() - torch.eye(72)).abs().max() < 0.09


@pytest.mark.parametrize("op", PHOTO_OPS)
@pytest.mark.parametrize("as_given", [to_pil_image, torch.clone])
def test_each_exports_to_torchvisions_own_classes(op, as_given):
    policy, image = Policy([[("Invert", 1, 0), (op, 1, 7)]], fill=9), photos(64)[0]
    stored = pickle.dumps(policy.to_torchvision())
    assert b"augkit" not in stored
    drawn = [pickle.loads(stored)(given := as_given(image)) for _ in range(24)]
    assert all(isinstance(one, type(given)) for one in drawn)
    theirs = torch.stack([x if torch.is_tensor(x) else pil_to_tensor(x) for x in drawn]).float()
    ours, plain = AutoAugment(policy)(image.expand(24, -1, -1, -1)).float(), 255.0 - image
    if op == "Noise":
        assert (theirs - plain).std().item() == pytest.approx((ours - plain).std().item(), rel=0.03)
        return
    gaps = (ours[:, None] - theirs).abs().mean((2, 3, 4))
    assert max(gaps.amin(0).max(), gaps.amin(1).max()) < (ours - plain).abs().mean() / 5


def test_an_export_serves_another_size():
    policy = Policy([[("Blur", 1, 0), ("Zoom", 1, 0)]], size=(32, 32), crop=0.125)
    transform = policy.to_torchvision(size=96)
    assert transform(noise(3, 200, 300)).shape == (3, 96, 96)
    assert transform.transforms[2].padding == [12] * 4


@pytest.mark.parametrize("name", ["Blur", "blur"])
def test_a_users_op_may_keep_such_a_name(name, monkeypatch):
    monkeypatch.setitem(OPS, name, OPS["Blur"])  # so that it is put back
    augkit.register_op(name, lambda images, strength: images * 0)
    policy = Policy([[(name, 1, 3)]])
    assert not AutoAugment(policy)(noise(2, 3, 8, 8)).any()
    with pytest.raises(ValueError, match="torchvision has no policy op"):
        policy.to_snippet()
