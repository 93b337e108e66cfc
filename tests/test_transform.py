import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import pad
from torch.utils.data import DataLoader, default_collate
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from augkit import Augment, AutoAugment, Policy, RandAugment, TrivialAugment, register_op
from augkit._kernels import plan
from augkit._kernels.jit import jit
from augkit.ops import OPS, apply_op

BASE = {"crop": 0.125, "flip": True, "cutout": 0.5}
CIFAR10 = Policy.published("cifar10")
INVERT = AutoAugment(Policy([[("Invert", 1, 0)]]))
PAIRING = AutoAugment(Policy([[("SamplePairing", 1, 9)]]))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(*shape):
    return torch.randint(1, 256, shape, generator=seeded(), dtype=torch.uint8)


def distinct(images):
    return {image.numpy().tobytes() for image in images}


def all_kinds():
    return [AutoAugment(CIFAR10, **BASE), TrivialAugment(**BASE), RandAugment(**BASE)]


@pytest.fixture
def own_ops():
    before = dict(OPS)
    yield
    OPS.clear()
    OPS.update(before)


@pytest.mark.parametrize("augment", [AutoAugment(CIFAR10), TrivialAugment(), RandAugment()])
def test_each_copy_in_a_batch_draws_for_itself(augment):
    copies = noise(3, 32, 32).expand(64, -1, -1, -1)
    assert len(distinct(augment(copies, generator=seeded()))) > 15


def test_sub_policies_coins_and_signs_come_up_as_often_as_they_should():
    image = noise(1, 8, 8)
    policy = Policy([[("Invert", 0.3, 0), ("TranslateX", 0.8, 9)], [("Posterize", 0, 9)]])
    results = AutoAugment(policy)(image.expand(20_000, -1, -1, -1), generator=seeded())
    for start, chance, untouched in [(image, 0.7, 0.5), (~image, 0.3, 0)]:
        expected = [(start, untouched + chance * 0.1)]
        expected += [(apply_op(start, "TranslateX", 9, sign), chance * 0.2) for sign in (1, -1)]
        for outcome, share in expected:
            seen = (results == outcome).flatten(1).all(1).float().mean()
            assert seen == pytest.approx(share, abs=0.01)


def test_crop_and_flip_give_every_window_of_the_padded_image():
    image = noise(3, 8, 16)
    padded = pad(image, (2, 2, 1, 1), value=7)
    windows = [padded[:, y : y + 8, x : x + 16] for y in range(3) for x in range(5)]
    augment = Augment(crop=0.125, flip=True, fill=7, generator=seeded())
    results = augment(image.expand(500, -1, -1, -1))
    assert distinct(results) == distinct(windows + [window.flip(2) for window in windows])


def test_the_policy_comes_after_the_crop_and_before_cutout():
    policy = Policy([[("Invert", 1, 0)]], fill=10)
    black = torch.zeros(50, 1, 8, 8, dtype=torch.uint8)
    values = AutoAugment(policy, **BASE, generator=seeded())(black).unique().tolist()
    assert values == [10, 245, 255]  # Cutout's fill, the inverted padding, the inverted image


def test_a_policys_stored_base_applies_unless_it_is_overridden():
    images, bare = noise(8, 3, 8, 8), Policy([[("Invert", 1, 0)]])
    policy = Policy(bare.sub_policies, size=(4, 4), **BASE)
    asked = AutoAugment(bare, **BASE)(images, generator=seeded())
    assert torch.equal(AutoAugment(policy)(images, generator=seeded()), asked)
    assert torch.equal(AutoAugment(policy, crop=0, flip=False, cutout=0)(images), ~images)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("augment", all_kinds())
def test_every_kind_of_input_gets_the_same_pixels(augment, channels):
    image = noise(channels, 21, 34)
    for seed in range(20):
        expected = augment(image[None], generator=seeded(seed))[0]
        pil = augment(to_pil_image(image), generator=seeded(seed))
        assert torch.equal(pil_to_tensor(pil), expected)
        assert torch.equal(augment(image, generator=seeded(seed)), expected)
        strided = image.movedim(0, -1).contiguous().movedim(-1, 0)
        assert torch.equal(augment(strided, generator=seeded(seed)), expected)
        for dtype in (torch.float16, torch.float32, torch.float64):
            floats = augment(image.to(dtype) / 255, generator=seeded(seed))
            torch.testing.assert_close(floats, expected.to(dtype) / 255, rtol=0, atol=0)


@pytest.mark.parametrize("augment", [Augment(), *all_kinds()])
def test_the_callers_images_are_neither_changed_nor_shared(augment):
    images, pil = noise(16, 3, 8, 8), to_pil_image(noise(3, 8, 8))
    augment(images).zero_()
    augment(pil).paste(0, (0, 0, 8, 8))
    assert torch.equal(images, noise(16, 3, 8, 8))
    assert torch.equal(pil_to_tensor(pil), noise(3, 8, 8))


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (noise(4, 3, 8, 8), torch.tensor([7, 2, 9, 3])),
        (noise(8, 3, 8, 8), torch.eye(8)),
        (noise(2, 3, 8, 8), torch.tensor([[0.5, 0.5, 0, 0], [1, 0, 1, 1]]).round()),
        (noise(2, 3, 8, 8), torch.tensor([[5], [9]])),
        (noise(2, 3, 8, 8), [[0, 1, 0], [1, 0, 0]]),
        (noise(3, 8, 8), torch.tensor([0.25, 0.25, 0.5, 0])),
        (noise(3, 8, 8), torch.tensor(7)),
    ],
)
def test_labels_are_not_taken_for_masks_or_boxes(images, labels):
    assert INVERT(images, labels)[1] is labels


def test_compiling_the_module_changes_nothing():
    (augment := AutoAugment(CIFAR10)).compile()
    images = noise(4, 3, 8, 8)
    assert torch.equal(
        augment(images, generator=seeded()), AutoAugment(CIFAR10)(images, generator=seeded())
    )


def test_an_empty_batch_stays_empty():
    assert INVERT(torch.zeros(0, 3, 8, 8)).shape == (0, 3, 8, 8)


def test_labels_pass_through_untouched():
    images, labels = noise(4, 3, 8, 8), torch.eye(4)
    compose = v2.Compose([v2.ToPureTensor(), INVERT])
    batch = default_collate(list(zip(images, labels, strict=True)))
    for result, same in [INVERT(images, labels), compose(images, labels), INVERT(batch)]:
        assert torch.equal(result, ~images) and torch.equal(same, labels)
    sample = INVERT({"label": labels, "image": tv_tensors.Image(images), "name": "x"})
    assert type(sample["image"]) is tv_tensors.Image and torch.equal(sample["image"], ~images)
    assert sample["label"] is labels and sample["name"] == "x"


BOXES = tv_tensors.BoundingBoxes([[0, 0, 2, 2]], format="XYXY", canvas_size=(8, 8))


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (np.zeros((8, 8, 3), np.uint8), "NumPy array"),
        (np.zeros((8, 8), np.uint8), "NumPy array"),
        (noise(8, 8, 3), "channels-last"),
        (noise(2, 8, 8, 3), "channels-last"),
        (noise(5, 8, 8), "channel axis"),
        (noise(8, 8), r"tensor of shape \(8, 8\)"),
        (noise(2, 2, 3, 8, 8), "N,C,H,W"),
        (noise(3, 0, 8), "sides"),
        (noise(1, 1, 16_385), "16,384"),
        (noise(3, 8, 8).long(), "int64"),
        (noise(3, 8, 8).float(), "before normalising"),
        (noise(3, 8, 8) / 255 - 0.5, "before normalising"),
        (torch.full((3, 8, 8), torch.nan), "nan"),
        (Image.new("RGBA", (8, 8)), "RGBA"),
        (Image.new("P", (8, 8)), "convert"),
        ("cat.jpg", "got str"),
        ((noise(3, 8, 8), BOXES), "BoundingBoxes"),
        ({"image": noise(3, 8, 8), "mask": tv_tensors.Mask(noise(8, 8))}, "Mask"),
        ((noise(3, 8, 8), tv_tensors.KeyPoints([[1, 1]], canvas_size=(8, 8))), "KeyPoints"),
        ((noise(3, 8, 8), noise(1, 8, 8)), "found 2"),
        ((noise(3, 8, 8), noise(8, 8) > 99), "line up"),
        ((Image.new("RGB", (8, 6)), np.zeros((6, 8), int)), "line up"),
        ((noise(8, 3, 8, 8), torch.zeros(8, 8)), "line up"),
        ((noise(3, 8, 8), torch.tensor([[1, 1, 5, 6]])), "line up"),
        ((noise(3, 8, 8), torch.tensor([1.0, 1, 5, 6])), "line up"),
        ((noise(3, 8, 8), [[1, 1, 5, 6]]), "line up"),
        ((noise(3, 8, 8), (1, 1, 5, 6)), "line up"),
        ((noise(3, 8, 8), [[1, 1, 5, 6, "cat"]]), "line up"),
        ((noise(3, 8, 8), torch.tensor([[0, 0.5, 0.5, 0.2, 0.2]])), "line up"),
        ((noise(3, 8, 8), {"object": [{"bndbox": {"xmin": "3"}}]}), "bndbox"),
        ((noise(2, 3, 8, 8), torch.tensor([[0.1, 0.2, 0.6, 0.7]] * 2)), "line up"),
        ((noise(2, 3, 8, 8), [torch.zeros(3, 4), torch.zeros(5, 4)]), "line up"),
        ({"image": noise(3, 8, 8), "target": {"bbox": [1, 1, 5, 6]}}, "bbox"),
    ],
)
def test_bad_input_is_refused_with_its_cause(sample, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        INVERT(sample)


@pytest.mark.parametrize(
    "setting", [{"crop": 4}, {"cutout": 16}, {"flip": "no"}, {"fill": -1}, {"generator": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        Augment(**setting)


def test_a_policys_name_is_not_a_policy():
    with pytest.raises(TypeError, match=r"Policy\.published"):
        AutoAugment("cifar10")


@pytest.mark.parametrize("count", [1, 2, 3, 33])
def test_pairing_reaches_every_partner_but_the_image_itself(count):
    generator = seeded()
    partners = np.stack([PAIRING.draw(count, 4, 4, generator).steps[:, 0, 2] for _ in range(500)])
    for image in range(count):
        assert set(partners[:, image]) == (set(range(count)) - {image} or {image})
    assert PAIRING(noise(count, 3, 4, 4)).shape == (count, 3, 4, 4)


@pytest.mark.parametrize("image", [noise(3, 8, 8), Image.new("RGB", (8, 8))])
def test_pairing_refuses_a_lone_image(image):
    with pytest.raises(ValueError, match=r"SamplePairing.*batch"):
        PAIRING(image)


@pytest.mark.parametrize("count", [1, 16])
def test_randomness_follows_torchs_seed_or_the_generator(count):
    images, augment = noise(count, 3, 16, 16), AutoAugment(CIFAR10, **BASE)
    torch.manual_seed(3)
    with torch.inference_mode():
        first = augment(images)
    assert not torch.equal(augment(images), first)
    state = torch.get_rng_state()
    own = AutoAugment(CIFAR10, **BASE, generator=seeded(3))
    assert torch.equal(pickle.loads(pickle.dumps(own))(images), first)
    assert torch.equal(own(images), first)
    assert torch.equal(own(images, generator=seeded(3)), first)
    assert torch.equal(torch.get_rng_state(), state)


def test_threads_can_share_a_transform(monkeypatch):
    monkeypatch.setattr(plan, "MAX_CACHED_SIZES", 4)
    augment = TrivialAugment(**BASE)

    def work(seed):
        return distinct(augment(noise(1, 3, 8, 8 + seed % 9), generator=seeded(seed)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(300))) == list(map(work, range(300)))
    assert len(augment.planner._tables) <= 8


def darken(images, strength):
    return (images * (1 - strength)).byte()


def test_a_users_op_runs_in_its_place_among_the_others(own_ops):
    register_op("Darken", darken)
    images = noise(60, 3, 8, 8)[:1].expand(60, -1, -1, -1)
    policy = Policy([[("darken", 1, 3), ("Invert", 1, 0)], [("Invert", 1, 0), ("Darken", 0.5, 6)]])
    augment = AutoAugment(policy)
    del OPS["Darken"]  # as in a spawned worker
    results = pickle.loads(pickle.dumps(augment))(images, generator=seeded())
    expected = distinct([~darken(images[0], 3 / 9), darken(~images[0], 6 / 9), ~images[0]])
    assert distinct(results) == expected
    assert distinct(pil_to_tensor(augment(to_pil_image(images[0]))) for _ in range(80)) == expected


def test_a_users_op_must_return_a_batch_like_its_input(own_ops):
    register_op("Halve", lambda images, strength: images / 2)
    with pytest.raises(ValueError, match=r"Halve.*float32"):
        apply_op(noise(2, 3, 8, 8), "Halve", 3)


@pytest.mark.parametrize("name", ["Rotate", "rotate", "<b>", ""])
def test_a_users_op_needs_a_plain_name_of_its_own(own_ops, name):
    with pytest.raises(ValueError, match="name"):
        register_op(name, darken)


class Copies(torch.utils.data.Dataset):
    def __init__(self, augment):
        self.augment = augment

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.augment(noise(3, 32, 32).expand(4, -1, -1, -1))


def epoch(augment, context, workers=2):
    loader = DataLoader(
        Copies(augment), num_workers=workers, multiprocessing_context=context, timeout=120
    )
    return torch.cat(list(loader))


@pytest.mark.parametrize("generator", [None, seeded()])
def test_forked_workers_and_epochs_differ_and_a_seed_repeats_them(generator):
    augment = AutoAugment(CIFAR10, **BASE, generator=generator)
    augment(noise(2000, 3, 32, 32))
    torch.manual_seed(0)
    first, second = epoch(augment, "fork"), epoch(augment, "fork")
    assert len(distinct([*first, *second])) == 8
    torch.manual_seed(0)
    assert torch.equal(epoch(augment, "fork"), first)


def test_a_spawned_worker_draws_as_a_forked_one():
    augment, results = AutoAugment(CIFAR10, **BASE, generator=seeded()), []
    for context in ("fork", "spawn"):
        torch.manual_seed(0)
        results.append(epoch(augment, context, workers=1))
    assert torch.equal(*results)


def test_a_first_call_leaves_torchs_threads_alone_and_loads_no_plotting():
    script = (
        "import sys, torch, augkit\n"
        "torch.set_num_threads(3)\n"
        "augkit.TrivialAugment()(torch.zeros(4, 3, 8, 8))\n"
        "assert torch.get_num_threads() == 3 and 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_jit_works_where_nothing_can_be_cached():
    homeless = eval("lambda x: x + 1")  # it has no file, so Numba finds no cache folder for it
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(homeless, cache=True)
    assert jit(homeless)(1) == 2


@pytest.mark.gpu
@pytest.mark.parametrize("augment", [*all_kinds(), PAIRING])
def test_a_gpu_gives_the_cpus_pixels(augment):
    images = noise(512, 3, 32, 32) // 2 + 30
    result = augment(images.cuda(), generator=seeded())
    assert result.is_cuda and torch.equal(result.cpu(), augment(images, generator=seeded()))
    floats = augment((images / 255).cuda(), generator=seeded())
    assert torch.equal(floats.cpu(), result.cpu() / 255)
