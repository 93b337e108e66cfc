"""Every op, level and sign against Pillow and torchvision, on both sets of kernels."""

import numpy as np
import PIL
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version
from PIL import Image, ImageEnhance, ImageOps
from torchvision import transforms
from torchvision.transforms.autoaugment import _apply_op
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from augkit import Augment, AutoAugment, Policy, RandAugment, TrivialAugment
from augkit._kernels import batched, cpu
from augkit._kernels.apply import apply_plan
from augkit._kernels.plan import Plan
from augkit._kernels.steps import FILL, rows
from augkit.ops import PAPER_OPS, TORCHVISION_OPS, apply_op, cutout

ROUNDED = ("AutoContrast", "Brightness", "Color", "Contrast", "SamplePairing", "Sharpness")
SHAPES = [(3, 32, 32), (3, 37, 53), (1, 28, 28), (3, 9, 1), (1, 1, 7), (3, 2, 2), (3, 1, 1)]
GREY = 77


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def pictures(shape):
    """Noise, a narrow range of values, mostly one value, flat, black and white."""
    noise = torch.randint(256, shape, generator=seeded(), dtype=torch.uint8)
    flat = [torch.full_like(noise, value) for value in (93, 0, 255)]
    return torch.stack([noise, noise // 3 + 41, noise.clamp(max=150), *flat])


def torchvision_op(image, op, magnitude):
    fill = [GREY] * len(image.getbands())
    return _apply_op(image, op, magnitude, transforms.InterpolationMode.NEAREST, fill)


def torchvision_magnitudes(space, op):
    """In the order of an op's rows: level by level, sign +1 and then -1."""
    magnitudes, signed = space[op]
    values = magnitudes.tolist() if magnitudes.ndim else [0.0]
    return [value * sign for value in values for sign in (1, -1 if signed else 1)]


def assert_near_pillow(result, expected, op):
    """From 13.1 on, Pillow rounds in the blends and AutoContrast, where it used to cut off."""
    rounds = Version(PIL.__version__) >= Version("13.1") and op in ROUNDED
    assert (result.int() - expected).abs().max() <= rounds


def assert_rows_give(images, op, scale, references):
    """The plain function does what references[i] does, and row i exactly that on both kernels."""
    pils, size = [to_pil_image(image) for image in images], images.shape[2:]
    expected = torch.stack([pil_to_tensor(change(pil)) for change in references for pil in pils])
    plain = torch.cat(
        [apply_op(images, op, i // 2, 1 - i % 2 * 2, scale, GREY) for i in range(len(references))]
    )
    assert_near_pillow(plain, expected, op)
    steps = rows(op, scale, *size)[: len(references)].repeat(len(images), axis=0)[:, None].copy()
    steps[..., FILL] = GREY
    batch = images.repeat(len(references), 1, 1, 1)
    assert torch.equal(apply_plan(batch, Plan(steps)), plain)
    assert torch.equal(batched.run(batch, steps, batch), plain)


def assert_matches_torchvision(images, op, scale, space):
    references = [
        lambda image, magnitude=magnitude: torchvision_op(image, op, magnitude)
        for magnitude in torchvision_magnitudes(space, op)
    ]
    assert_rows_give(images, op, scale, references)


@pytest.mark.parametrize("op", TORCHVISION_OPS)
def test_torchvision_scale_matches_torchvision(op):
    for shape in SHAPES:
        space = transforms.AutoAugment()._augmentation_space(10, shape[1:])
        assert_matches_torchvision(pictures(shape), op, "torchvision", space)


@pytest.mark.parametrize("op", TORCHVISION_OPS)
def test_a_large_image_matches_torchvision(op):
    space = transforms.AutoAugment()._augmentation_space(10, (224, 331))
    assert_matches_torchvision(pictures((3, 224, 331))[1:2], op, "torchvision", space)


@pytest.mark.parametrize("op", [op for op in TORCHVISION_OPS if op != "Invert"])
def test_the_baselines_scales_match_torchvision(op):
    for shape in SHAPES[:3]:
        images = pictures(shape)[:1]
        wide = transforms.TrivialAugmentWide()._augmentation_space(31)
        assert_matches_torchvision(images, op, "wide", wide)
        rand = transforms.RandAugment()._augmentation_space(31, shape[1:])
        assert_matches_torchvision(images, op, "rand", rand)


def google_op(image, op, level, sign):
    fill = (GREY,) * len(image.getbands())
    matrices = {
        "ShearX": (1, sign * level * 0.3 / 10, 0, 0, 1, 0),
        "ShearY": (1, 0, 0, sign * level * 0.3 / 10, 1, 0),
        "TranslateX": (1, 0, -sign * int(level * image.width / 32), 0, 1, 0),
        "TranslateY": (1, 0, 0, 0, 1, -sign * int(level * image.height / 32)),
    }
    if op in matrices:
        return image.transform(image.size, Image.Transform.AFFINE, matrices[op], fillcolor=fill)
    if op == "Rotate":
        return image.rotate(sign * 3 * level, fillcolor=fill)
    if op == "Solarize":
        return ImageOps.solarize(image, 256 - int(level * 256 / 10))
    if op == "Posterize":
        return ImageOps.posterize(image, 4 - int(level * 4 / 10))
    if hasattr(ImageEnhance, op):
        return getattr(ImageEnhance, op)(image).enhance(level * 1.8 / 10 + 0.1)
    return getattr(ImageOps, op.lower())(image)


@pytest.mark.parametrize("op", TORCHVISION_OPS)
def test_google_scale_matches_pillow(op):
    references = [
        lambda image, level=level, sign=sign: google_op(image, op, level, sign)
        for level in range(10)
        for sign in (1, -1)
    ]
    for shape in SHAPES:
        assert_rows_give(pictures(shape), op, "google", references)


def test_autocontrast_rounds_as_pillow_does_for_every_range():
    low, high = torch.triu_indices(256, 256)[:, ::7, None]
    images = torch.arange(256).clamp(low, high).byte().view(-1, 1, 16, 16)
    assert_rows_give(images, "AutoContrast", "google", [ImageOps.autocontrast])


@pytest.mark.parametrize("op", ["ShearX", "ShearY", "Rotate"])
def test_warps_hold_at_the_longest_side(op):
    space = transforms.TrivialAugmentWide()._augmentation_space(31)
    for shape in [(1, 2, 16_384), (1, 16_384, 2)]:
        assert_matches_torchvision(pictures(shape)[:1], op, "wide", space)


@pytest.mark.parametrize("level", range(10))
@pytest.mark.parametrize("scale", ["torchvision", "google"])
def test_sample_pairing_is_pillows_blend_with_the_other_image(scale, level):
    images = pictures((3, 20, 24))[:2]
    weight = torch.linspace(0, 0.4, 10)[level].item() if scale == "torchvision" else 0.04 * level
    first, second = map(to_pil_image, images)
    expected = [Image.blend(first, second, weight), Image.blend(second, first, weight)]
    result = apply_op(images, "SamplePairing", level, scale=scale)
    assert_near_pillow(result, torch.stack(list(map(pil_to_tensor, expected))), "SamplePairing")
    assert torch.equal(AutoAugment(Policy([[("SamplePairing", 1, level)]], scale))(images), result)


@pytest.mark.parametrize("level", range(10))
@pytest.mark.parametrize("scale", ["torchvision", "google"])
def test_cutout_blanks_a_square_of_the_levels_side(scale, level):
    side = round(60 / 331 * 32 * level / 9) if scale == "torchvision" else 2 * level
    white = torch.full((64, 3, 32, 48), 255, dtype=torch.uint8)
    blank = apply_op(white, "Cutout", level, scale=scale, fill=0, generator=seeded()) == 0
    heights, widths = blank[:, 0].any(2).sum(1), blank[:, 0].any(1).sum(1)
    assert heights.max() == widths.max() == side
    assert torch.equal(blank.sum((1, 2, 3)), 3 * heights * widths)
    small = white[:1, :1, :5, :6]
    places = [cutout(small, side * 5 // 32, y, x, 0) for y in range(5) for x in range(6)]
    augment = Augment(cutout=side * 5 // 32 / 5, fill=0, generator=seeded())
    assert torch.equal(
        augment(small.repeat(600, 1, 1, 1)).unique(dim=0), torch.cat(places).unique(dim=0)
    )


@pytest.mark.parametrize("op", PAPER_OPS)
@pytest.mark.parametrize("scale", ["torchvision", "google"])
def test_each_op_at_its_top_level_changes_a_textured_image(op, scale):
    images = pictures((3, 32, 32))[1:3]
    result = apply_op(images, op, 9, scale=scale, generator=seeded())
    assert (result.int() - images).abs().max() > 10


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("op", ["ShearX", "TranslateY", "Rotate", "Color"])
def test_apply_op_takes_the_level_and_the_sign(op, sign):
    image = to_pil_image(pictures((3, 30, 40))[0])
    magnitude = transforms.AutoAugment()._augmentation_space(10, (30, 40))[op][0][4].item()
    result = apply_op(image, op.upper(), 4, sign, fill=GREY)
    expected = torchvision_op(image, op, sign * magnitude)
    assert_near_pillow(pil_to_tensor(result), pil_to_tensor(expected), op)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("Fog", 3), "unknown op 'Fog'"),
        (("Rotate", 10), "level"),
        (("Rotate", 3, 0), "sign"),
        (("Rotate", 3, 1, "huge"), "scale"),
        (("Rotate", 3, 1, "google", 256), "fill"),
    ],
)
def test_apply_op_names_a_bad_argument(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        apply_op(pictures((3, 4, 4)), *arguments)


STEPS = st.tuples(st.sampled_from(PAPER_OPS), st.sampled_from([0.5, 1]), st.integers(0, 9))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    subs=st.lists(st.lists(STEPS, min_size=1, max_size=4), min_size=1, max_size=4),
    scale=st.sampled_from(["torchvision", "google"]),
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(1, 70), st.integers(1, 70)),
    crop=st.sampled_from([0, 0.125, 1]),
    flip=st.booleans(),
    cutout=st.sampled_from([0, 0.5, 1]),
)
def test_both_kernel_sets_agree_on_any_plan(device, subs, scale, shape, crop, flip, cutout):
    images = pictures(shape)
    augment = AutoAugment(Policy(subs, scale, GREY), crop=crop, flip=flip, cutout=cutout)
    plan = augment.draw(len(images), *shape[1:], seeded())
    there = images.to(device)
    assert torch.equal(batched.run(there, plan.steps, there).cpu(), apply_plan(images, plan))
    assert torch.equal(there.cpu(), pictures(shape))


@pytest.mark.parametrize("count", [0, 3])
def test_a_plan_with_nothing_to_do_gives_a_copy(device, count):
    images = pictures((3, 4, 4))[:count].to(device)
    for depth in (0, 2):
        result = batched.run(images, np.zeros((count, depth, 8), np.int32), images)
        assert torch.equal(result, images) and result is not images


def test_threads_give_the_pixels_of_one_thread(monkeypatch):
    images = pictures((3, 16, 16)).repeat(3, 1, 1, 1)
    augment = AutoAugment(Policy([[("SamplePairing", 1, 9), ("Rotate", 0.5, 5)]]))
    alone = augment(images, generator=seeded())
    parts, run = [], cpu._run
    monkeypatch.setattr(cpu, "_run", lambda *args: (parts.append(len(args[0])), run(*args)))
    monkeypatch.setattr(cpu, "MIN_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert torch.equal(augment(images, generator=seeded()), alone)
    assert sorted(parts) == [4, 4, 5, 5]


def test_trivial_augment_draws_uniformly_from_its_ops_and_levels():
    steps = TrivialAugment().draw(40_000, 32, 32, seeded()).steps[:, 0, :FILL]
    every = [rows(op, "wide", 32, 32) * (op != "Invert") for op in TORCHVISION_OPS]
    assert_same_shares(steps, np.concatenate(every)[:, :FILL])


def test_rand_augment_draws_two_independent_ops_at_level_nine():
    steps = RandAugment().draw(40_000, 32, 32, seeded()).steps[..., :FILL]
    every = [rows(op, "rand", 32, 32)[18:20] * (op != "Invert") for op in TORCHVISION_OPS]
    every = np.concatenate(every)[:, :FILL]
    assert_same_shares(steps.reshape(len(steps), -1), [[*a, *b] for a in every for b in every])


def assert_same_shares(drawn, population):
    kinds, counts = np.unique(drawn, axis=0, return_counts=True)
    expected_kinds, weights = np.unique(population, axis=0, return_counts=True)
    expected = weights / weights.sum() * len(drawn)
    assert np.array_equal(kinds, expected_kinds)
    assert np.all(np.abs(counts - expected) < 5 * np.sqrt(expected))
