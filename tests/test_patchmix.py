import json
import pickle
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

from augkit import Guide, PatchMix
from augkit.nets import NETS as OUR_MODELS
from augkit.patch_head import WithPatchHead, patchmix_loss
from augkit.patchmix import mix_cells

LEFT = ((1, 1, 0, 0),) * 4
GUIDE = Guide(4, list("abcdef"), {(3, 5): LEFT, (0, 1): LEFT})


def flat_images(labels, height=8, width=8):
    """Every pixel holds its image's label, so an output shows where each pixel came from."""
    return labels.view(-1, 1, 1, 1).expand(-1, 3, height, width).to(torch.uint8)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    count=st.sampled_from([1, 2, 3, 33]),
    grid=st.integers(1, 5),
    height=st.integers(5, 19),
    width=st.integers(5, 19),
    dtype=st.sampled_from([torch.uint8, torch.float32, torch.bfloat16, torch.float64]),
)
def test_labels_are_the_true_pixel_shares(count, grid, height, width, dtype):
    labels = torch.arange(count)
    images = flat_images(labels, height, width).to(dtype)
    mix = PatchMix(count, grid, generator=torch.Generator().manual_seed(0))
    mixed, soft, patches = mix.with_patch_labels(images, labels)
    assert mixed.dtype == dtype and (images[:, 0, 0, 0] == labels).all()
    assert torch.allclose(
        F.one_hot(mixed.long().flatten(1), count).float().mean(1), soft, atol=1e-6
    )
    rows, columns = (torch.arange(side) * grid // side for side in (height, width))
    assert torch.equal(patches[:, rows][:, :, columns], mixed[:, 0].long())


def test_both_kernels_give_the_same_pixels(device):
    images = torch.rand(9, 3, 10, 7)
    plan = PatchMix(9, 3).draw(np.arange(9), np.arange(9))
    batched = mix_cells(images.to(device, copy=True).requires_grad_(), *plan)
    assert torch.equal(batched.cpu(), mix_cells(images, *plan))
    mixed, soft = PatchMix(9)(images.to(device).requires_grad_(), torch.arange(9, device=device))
    assert mixed.requires_grad and mixed.device.type == soft.device.type == device


@pytest.mark.parametrize("count", [2, 3, 33])
def test_each_image_has_its_own_mask_and_another_image_as_partner(count):
    torch.manual_seed(0)
    plans = [PatchMix(1).draw(np.arange(count), np.zeros(count, int)) for _ in range(30)]
    assert all((plan.first != plan.second).all() for plan in plans)
    assert len(np.unique(plans[0].masks, axis=0)) == count
    assert np.mean([plan.masks for plan in plans]) == pytest.approx(0.5, abs=0.05)


def test_it_is_called_as_cutmix_is_and_follows_the_seed():
    images, labels = torch.rand(8, 3, 8, 8), torch.arange(8) % 4
    mix, outputs = PatchMix(4), []
    for call in (
        lambda: mix(images, labels),
        lambda: mix([images, labels.int()]),
        lambda: mix(images, F.one_hot(labels).float()),
        lambda: v2.Compose([v2.Identity(), mix])(tv_tensors.Image(images), labels),
        lambda: list(mix({"image": images, "label": labels}).values()),
        lambda: list(mix({"id": labels + 9, "x": images, "label": labels}).values())[1:],
        lambda: mix(images, labels, labels + 9)[:2],
    ):
        torch.manual_seed(3)
        outputs.append(call())
    for mixed, soft in outputs:
        assert torch.equal(mixed, outputs[0][0]) and torch.allclose(soft, outputs[0][1])
    assert not torch.equal(mix(images, labels)[0], outputs[0][0])


def test_guided_mixes_favour_the_pairs_and_keep_each_classs_share():
    torch.manual_seed(0)
    lopsided = ((1, 1, 1, 1), (1, 1, 1, 1), (1, 1, 1, 0), (0, 0, 0, 0))
    hub = Guide(4, list("abcdef"), {(0, c): lopsided for c in (1, 2, 3, 4)})
    labels = torch.tensor([0, 1, 1, 2, 3, 4, 5, 5]).repeat(4000)
    mix = PatchMix(6, guide=hub, clean_share=0, guided_share=1)
    _, soft = mix(torch.zeros(len(labels), 1, 4, 4), labels)
    assert (soft.sum(0) / labels.bincount() - 1).abs().max() < 0.03
    assert ((soft[labels == 0, 1:5].sum(1) > 0).double().mean()) == 1


def test_no_one_mask_gives_its_pair_away():
    torch.manual_seed(0)
    pool = np.array([3, 5, 0, 1] * 500)
    plan = PatchMix(6, guide=GUIDE, clean_share=0, guided_share=1).draw(np.arange(2000), pool)
    assert {*zip(pool[plan.first], pool[plan.second], strict=True)} == {
        (3, 5),
        (5, 3),
        (0, 1),
        (1, 0),
    }
    masks = Counter(map(bytes, plan.masks[pool == 3]))
    assert len(masks) == 8 and max(masks.values()) < 100  # every shift and turn of two bars


def test_a_third_stays_untouched_also_where_the_batch_holds_no_pair():
    plan = PatchMix(6, guide=GUIDE).draw(np.arange(90), np.full(90, 2))
    assert (plan.first != plan.second).sum() == 60 and (plan.first == np.arange(90)).all()


def test_in_our_loop_guided_partners_come_from_the_whole_training_set():
    labels = torch.tensor([3] * 60 + [5] * 60 + [2] * 600)
    images, generator = flat_images(labels), torch.Generator().manual_seed(0)
    mixed, soft, patches = PatchMix(6, guide=GUIDE).from_training_set(
        labels, images.__getitem__, torch.arange(60), generator
    )
    assert torch.equal(mixed[:, 0, ::2, ::2].long(), patches)
    assert torch.allclose(F.one_hot(patches.flatten(1), 6).float().mean(1), soft)
    assert 20 <= (soft[:, 5] == 0.5).sum() < 25


IMAGES, LABELS = torch.zeros(4, 3, 8, 8), torch.arange(4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: PatchMix(4, 9)(IMAGES, LABELS), "9×9 grid is finer"),
        (lambda: PatchMix(4, 0), "grid must be"),
        (lambda: PatchMix(4, guide=GUIDE), "made for 6 classes"),
        (lambda: PatchMix(6, 2, GUIDE), "grid of 4"),
        (lambda: PatchMix(6, guide="guide.json"), "Guide.load"),
        (lambda: PatchMix(3)(IMAGES, LABELS), "0 to 3, but num_classes is 3"),
        (lambda: PatchMix(4)(IMAGES, LABELS[:3]), "labels must be shaped"),
        (lambda: PatchMix(4)(IMAGES[0], LABELS), "N,C,H,W"),
        (lambda: PatchMix(4)(IMAGES.permute(0, 2, 3, 1), LABELS), "channels-last"),
        (lambda: PatchMix(4)(IMAGES.numpy(), LABELS), "ndarray"),
        (lambda: PatchMix(4)(IMAGES, LABELS, tv_tensors.Mask(IMAGES)), "misalign"),
        (lambda: PatchMix(4)({"x": IMAGES, "y": LABELS, "depth": IMAGES[:, 0]}), "misalign"),
        (lambda: PatchMix(4)({"x": IMAGES, "a": LABELS, "b": LABELS}), "holds the labels"),
        (lambda: PatchMix(4)({"x": IMAGES, "label": [0, 1, 2, 3], "id": LABELS}), "a tensor at"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_a_stored_guide_reads_the_same_however_it_was_saved(tmp_path):
    fixture = Path(__file__).parent / "fixtures" / "guide-1.json"
    assert Guide.load(fixture) == GUIDE
    GUIDE.save(path := tmp_path / "guide.json")
    assert json.loads(path.read_text()) == json.loads(fixture.read_text())
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(fixture.read_text(), encoding=encoding, newline="\r\n")
        assert Guide.load(path) == GUIDE


def test_a_guide_shows_class_names_as_text():
    guide = Guide(1, ["<b>cat</b>", "dog"], {(0, 1): [[1]]})
    assert "<b>cat</b>" in str(guide) and "&lt;b&gt;cat" in guide._repr_html_()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 7) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["format", "grid", "class_names", "pairs", "classes", "mask"]), JSON)
def test_a_damaged_guide_is_refused_or_usable(key, value):
    stored = GUIDE.to_dict()
    (stored if key in stored else stored["pairs"][0])[key] = value
    try:
        guide = Guide.from_dict(stored)
    except ValueError as error:
        assert "\n" not in str(error)
    else:
        assert (
            PatchMix(len(guide.class_names), guide=guide)(IMAGES, LABELS)[0].shape == IMAGES.shape
        )


NETS = {
    "fast": lambda: OUR_MODELS["fast"](3, 5),
    "fast-large": lambda: OUR_MODELS["fast-large"](3, 5),
    "small": lambda: OUR_MODELS["small"](3, 5),
    "wrn": lambda: OUR_MODELS["wrn-40-2"](3, 5),
    "resnet": lambda: timm.create_model("resnet10t", num_classes=5),
    "vit": lambda: timm.create_model("test_vit", num_classes=5, img_size=64),
    "swin": lambda: timm.create_model(
        "swin_tiny_patch4_window7_224", num_classes=5, img_size=64, depths=(1, 1, 1, 1)
    ),
}


@pytest.mark.parametrize(
    ("net", "channels"),
    [
        *[("fast", 128), ("fast-large", 192), ("small", 64), ("wrn", 128)],
        *[("resnet", 256), ("vit", 64), ("swin", 384)],
    ],
)
def test_the_patch_head_fits_any_model_and_l_t_is_the_papers(net, channels):
    images = torch.rand(4, 3, 64, 64)
    model = WithPatchHead(NETS[net](), images, num_classes=5).eval()
    assert model.head.in_features == channels
    mixed, soft, patches = PatchMix(5).with_patch_labels(images, LABELS)
    logits, cells = model.both(mixed)
    l_p = sum(F.cross_entropy(cells[..., i, j], patches[:, i, j]) for i, j in np.ndindex(4, 4))
    l_t = (F.cross_entropy(logits, soft) + l_p / 16) / 2
    assert torch.allclose(patchmix_loss(model, mixed, soft, patches), l_t)
    l_p.backward()
    assert next(w for w in model.model.parameters() if w.ndim == 4 and w.requires_grad).grad.any()


def mixed_shares(mix, samples):
    return mix(torch.zeros(32, 1, 8, 8), torch.arange(32))[1]


def test_workers_and_epochs_draw_differently_from_an_own_generator():
    mix = pickle.loads(pickle.dumps(PatchMix(32, generator=torch.Generator().manual_seed(0))))
    loader = DataLoader(range(2), num_workers=2, collate_fn=partial(mixed_shares, mix))
    assert len(torch.stack([*loader, *loader]).unique(dim=0)) == 4
