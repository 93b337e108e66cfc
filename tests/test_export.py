import pickle
import subprocess
import sys

import pytest
import torch
from torchvision.transforms.functional import to_pil_image

from augkit import AutoAugment, Policy
from augkit.ops import TORCHVISION_OPS


def picture(height, width):
    noise = torch.Generator().manual_seed(0)
    return to_pil_image(torch.randint(20, 200, (3, height, width), generator=noise).byte())


def outcomes(transform, image, draws):
    torch.manual_seed(0)
    drawn = {transform(image).tobytes() for _ in range(draws)}
    return torch.tensor(list(map(list, drawn)))


def assert_same_outcomes(policy, image, draws, levels=0):
    theirs, ours = (
        outcomes(x, image, draws) for x in (policy.to_torchvision(), AutoAugment(policy))
    )
    gaps = (ours[:, None] - theirs).abs().amax(2)
    assert len(ours) == len(theirs) and max(gaps.amin(0).max(), gaps.amin(1).max()) <= levels


@pytest.mark.parametrize("op", TORCHVISION_OPS)
def test_each_op_exports_to_the_same_pixels(op):
    rounded = op in ("AutoContrast", "Brightness", "Color", "Contrast", "Sharpness")  # Pillow 13.1
    for level in (3, 6, 9):
        assert_same_outcomes(Policy([[(op, 0.7, level)]], fill=9), picture(20, 30), 30, rounded)


def test_the_free_rivals_export_as_torchvisions_own_classes():
    for policy, name in [(Policy.trivial(), "TrivialAugmentWide"), (Policy.rand(), "RandAugment")]:
        stored = Policy.from_dict(policy.to_dict() | {"fill": 9})
        (transform,) = stored.to_torchvision().transforms
        assert (type(transform).__name__, transform.fill) == (name, 9)
        with pytest.raises(ValueError, match="cannot read levels"):
            Policy(policy.sub_policies[1:], policy.scale).to_snippet()


def test_long_and_short_sub_policies_export():
    long = [("Invert", 1, 0), ("Rotate", 1, 5), ("Posterize", 0.5, 9)]
    assert_same_outcomes(Policy([long, [("Equalize", 1, 0)]]), picture(12, 12), draws=80)


@pytest.mark.parametrize(
    "base", [{"crop": 0.25, "flip": True}, {"cutout": 0.5}, {"cutout": 0.75}, {"cutout": 0.25}]
)
def test_the_base_augmentation_exports(base):
    policy = Policy([[("Invert", 1, 0)]], fill=9, size=(4, 7), **base)
    assert_same_outcomes(policy, picture(4, 7), draws=300)


@pytest.mark.parametrize("size", [(16, 16), (12, 20)])
def test_the_export_brings_any_photo_to_the_policys_size(size):
    transform = Policy([[("Rotate", 1, 3)]], size=size, crop=0.125).to_torchvision()
    assert transform(picture(50, 31)).size == size[::-1]


def test_neither_export_needs_augkit(tmp_path):
    policy = Policy(Policy.published("svhn").sub_policies, size=(32, 32), crop=0.125, cutout=0.5)
    assert b"augkit" not in pickle.dumps(policy.to_torchvision())
    check = (
        "import sys, torch\n"
        "assert transform(torch.zeros(3, 40, 50, dtype=torch.uint8)).shape == (3, 32, 32)\n"
        "assert 'augkit' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", policy.to_snippet() + check], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (Policy([[("Cutout", 1, 3), ("SamplePairing", 0.5, 3)]]), "Cutout, SamplePairing"),
        (Policy([[("Rotate", 1, 3)]], "google"), "'google' scale"),
        (Policy([[("Rotate", 1, 3)]], crop=0.125), "needs a size"),
    ],
)
def test_what_torchvision_lacks_is_named(policy, cause):
    with pytest.raises(ValueError, match=cause):
        policy.to_torchvision()
