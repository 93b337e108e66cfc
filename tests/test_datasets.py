"""Arrays, labels, splits and caps."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from augkit._data import Dataset, Split, gallery, load_dataset, splitting
from augkit._data.drawn import drawn_signs


def noise(n, *shape):
    return np.random.default_rng(0).integers(0, 256, (n, *(shape or (6, 8, 3))), dtype=np.uint8)


def pictures(split):
    return {image.numpy().tobytes() for image in split.images}


def parts(data):
    return [data.train, data.search_val, data.verdict_val, data.test]


X, Y = noise(60), np.arange(60) % 3


def test_the_embedded_images():
    data = load_dataset("fashion-sample")
    for split, each in zip(parts(data), (50, 100, 100, 200), strict=True):
        assert split.labels.bincount().tolist() == [each] * 10
        assert split.images.shape[1:] == (1, 28, 28)
    assert len(set.union(*map(pictures, parts(data)))) == 4500
    assert data.class_names[9] == "Ankle boot"
    assert [(p.mode, p.size) for p in gallery().values()] == [("RGB", (192, 192))] * 4


def test_given_splits_stay_as_given(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=X[:45], y_train=Y[:45], x_test=X[45:], y_test=Y[45:])
    data = load_dataset(tmp_path / "a.npz")
    assert np.array_equal(data.test.images.permute(0, 2, 3, 1), X[45:])
    assert data.test.labels.tolist() == Y[45:].tolist()
    assert (len(data.train), len(data.val)) == (36, 9)


@pytest.mark.parametrize(
    "labels",
    [Y[:, None], np.eye(3)[Y], Y + 1, Y * 5, Y.astype(float), torch.tensor(Y), list("abc") * 20],
)
def test_labels_in_any_form(labels):
    data, clean = load_dataset((X, labels)), load_dataset((X, Y))
    assert replace(data, class_names=clean.class_names).fingerprint == clean.fingerprint


@pytest.mark.parametrize("labels", [Y, Y + 1, list("cab") * 20, [b"c", b"a", b"b"] * 20])
def test_class_names_set_the_order(labels):
    data = load_dataset({"x_train": X, "y_train": labels, "class_names": list("cab")})
    assert data.class_names == list("cab")
    assert torch.equal(data.train.labels, load_dataset((X, Y)).train.labels)


def test_numbers_as_text_sort_as_numbers():
    assert load_dataset((X, ["10", "9", "1"] * 20)).class_names == ["1", "9", "10"]


TENSOR = torch.tensor(X).permute(0, 3, 1, 2)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return zip(map(Image.fromarray, X), Y, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        (X / 255, Y),
        (X.astype(int), Y),
        (TENSOR, Y),
        (TENSOR.numpy(), Y),
        (np.concatenate([X, np.full((60, 6, 8, 1), 255, np.uint8)], axis=3), Y),
        torch.utils.data.TensorDataset(TENSOR / 255, torch.tensor(Y)),
        list(zip(X, Y, strict=True)),
        Stream(),
    ],
)
def test_images_in_any_form(source):
    assert load_dataset(source).fingerprint == load_dataset((X, Y)).fingerprint


def test_a_torch_dataset_of_large_images_is_shrunk():
    data = load_dataset([(Image.new("RGB", (200 + i, 150), (i, 0, 0)), i % 2) for i in range(10)])
    assert data.train.images.shape[1:] == (3, 64, 64)
    assert "200×150 to 209×150" in data.summary()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((X / 50 - 2, Y), "normalised"),
        ((X.astype(float), Y), "from 0 to 255"),
        ((X * np.nan, Y), "nan"),
        ((X.reshape(60, -1), Y), r"shape \(60, 144\)"),
        (([X[0], X[1, 1:]], [0, 1]), "differ in shape"),
        ((X, Y[1:]), "60 images, but y_train has 59"),
        ((X, Y / 2), "whole numbers"),
        ((X, [None, 1] * 30), "missing"),
        ((X, Y - 1), "-1"),
        ((X, np.ones((60, 3))), "not one-hot"),
        ((X, Y * 0), "at least 2 classes"),
        ((X[:6], Y[:6]), "too small to split"),
        ({"images": X, "data": X, "labels": Y}, "could both be x_train"),
        ({"images": X}, "lack y_train"),
        ({"x_train": X, "y_train": Y, "x_val": X}, "lack y_val"),
        ({"x_train": X, "y_train": Y, "x_val": X, "y_val": Y + 3}, "shares no class"),
        ({"x_train": X, "y_train": Y, "class_names": ["a", "b"]}, "label 2 has no name"),
        ({"x_train": X, "y_train": Y, "class_names": list("aab")}, "twice"),
        (X, "from a ndarray"),
        (torch.utils.data.TensorDataset(TENSOR), r"not an \(image, label\) pair"),
    ],
)
def test_bad_input_names_its_cause(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load_dataset(source)


@pytest.mark.parametrize("name", ["size", "split_seed", "max_train", "max_held_out", "memory_gb"])
def test_a_bad_setting_is_named(name):
    with pytest.raises(ValueError, match=name):
        load_dataset((X, Y), **{name: -1})


def test_bad_npz_files(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x_train=X, y_train=Y.astype(object))  # reading this would unpickle
    with pytest.raises(ValueError, match="plain numbers"):
        load_dataset(path)
    with pytest.raises(ValueError, match=r"unpacks to .* set memory_gb"):
        load_dataset(path, memory_gb=1e-6)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(ValueError, match=r"a\.npz is not an \.npz"):
        load_dataset(path)


def test_the_size_that_a_refusal_suggests_fits():
    with pytest.raises(ValueError, match="memory_gb") as refusal:
        load_dataset((X, Y), size=500, memory_gb=1e-4)
    size = int(re.search(r"size=(\d+)", str(refusal.value))[1])
    assert load_dataset((X, Y), size=size, memory_gb=1e-4).train.images.shape[2] == size == 23


def test_made_splits_are_stratified_and_seeded():
    source = noise(154), [0] * 100 + [1] * 50 + [2] * 4
    data = load_dataset(source)
    counts = [split.labels.bincount().tolist() for split in parts(data)]
    assert counts == [[60, 30, 1], [10, 5, 1], [10, 5, 1], [20, 10, 1]]
    assert load_dataset(source).fingerprint == data.fingerprint
    assert pictures(load_dataset(source, split_seed=1).test) != pictures(data.test)


def test_made_splits_stop_at_10000():
    rows = np.arange(70_000)
    splits, _ = splitting.complete(rows * 0, rows % 2, rows, [2, 1], 0)
    assert np.bincount(splits).tolist() == [50_000, 10_000, 10_000]


def test_copies_never_straddle():
    data = load_dataset((np.tile(X, (3, 1, 1, 1)), np.tile(Y, 3)))
    assert sum(len(pictures(split)) for split in parts(data)) == 60
    by_hand = Dataset(data.train, Split(data.val.images, data.val.labels), data.test, list("abc"))
    assert not pictures(by_hand.search_val) & pictures(by_hand.verdict_val)


def test_a_copy_of_a_test_image_is_reported_and_not_put_in_val():
    data = load_dataset({"x_train": X, "y_train": Y, "x_test": X[:30], "y_test": Y[:30]})
    assert not pictures(data.val) & pictures(data.test)
    assert "30 test images have a copy" in data.summary()


def test_one_validation_image_of_each_class_is_still_halved():
    data = load_dataset({"x_train": X[3:], "y_train": Y[3:], "x_val": X[:3], "y_val": Y[:3]})
    assert (len(data.search_val), len(data.verdict_val)) == (2, 1)


def test_caps_move_no_image_and_keep_every_class():
    source = noise(304), [0] * 200 + [1] * 100 + [2] * 4
    whole, capped = load_dataset(source), load_dataset(source, max_train=9, max_held_out=6)
    for part, full in zip(parts(capped), parts(whole), strict=True):
        assert pictures(part) < pictures(full)
        assert part.labels.unique().tolist() == [0, 1, 2]
    assert [len(split) for split in capped.splits.values()] == [9, 6, 6]
    assert re.search(r"train capped at 9 of 18\d", capped.summary())
    assert load_dataset(whole, max_train=9, max_held_out=6).fingerprint == capped.fingerprint


def test_a_loaded_dataset_passes_through():
    data = load_dataset((X, Y))
    assert load_dataset(data, max_train=1000) is data
    assert load_dataset(data, size=4).fingerprint == load_dataset((X, Y), size=4).fingerprint
    large = load_dataset(data, size=130)
    assert load_dataset(large, max_train=6).train.images.shape == (6, 3, 130, 130)


def test_sample():
    split = Split(TENSOR, torch.tensor([0] * 40 + [1] * 19 + [2]))
    assert split.sample(16, 0).labels.bincount().tolist() == [10, 5, 1]
    assert pictures(split.sample(9, 0)) < pictures(split.sample(16, 0))
    assert pictures(split.sample(16, 0)) != pictures(split.sample(16, 1))
    with pytest.raises(ValueError, match="all 3 classes"):
        split.sample(2, 0)


def test_resized_is_antialiased_and_keeps_the_shape():
    stripes = torch.tensor([0, 255], dtype=torch.uint8).repeat(1, 3, 12, 12)
    split = Split(stripes, torch.tensor([0]))
    small = split.resized(8).images
    assert small.shape == (1, 3, 4, 8) and small.is_contiguous()
    assert small.min() > 100 and small.max() < 155
    assert split.resized(24) is split


def test_the_fingerprint_sees_every_change():
    data = load_dataset((X, Y))
    touched = data.test.images.clone()
    touched[0, 0, 0, 0] ^= 1
    changed = [
        replace(data, test=Split(touched, data.test.labels)),
        replace(data, test=Split(data.test.images, data.test.labels.roll(1))),
        replace(data, val=replace(data.val, for_verdict=~data.for_verdict)),
        replace(data, train=data.test, test=data.train),
        replace(data, class_names=list("abc")),
    ]
    assert len({each.fingerprint for each in [data, *changed]}) == 6


@pytest.mark.parametrize(
    "keys",
    [
        "images labels",
        "X y",
        "X_train Y_train",
        "train_images train_labels",
        "trainX trainY",
        "arr_0 arr_1",
    ],
)
def test_the_usual_keys(keys):
    data = load_dataset(dict(zip(keys.split(), (X, Y), strict=True)))
    assert data.fingerprint == load_dataset((X, Y)).fingerprint and "arrays read" in data.notes[0]


def test_a_class_too_small_to_split_is_trained_on_and_named():
    data = load_dataset((X, ["rare"] * 3 + ["a", "b", "b"] * 19))
    assert [(split.labels == 2).sum() for split in data.splits.values()] == [3, 0, 0]
    assert any("too small" in note and "rare" in note for note in data.notes)


@pytest.mark.parametrize(
    ("other", "count"), [("test", 30), ("test", 4), ("train", 30), ("train", 4)]
)
def test_no_search_scores_on_an_image_of_another_split(other, count):
    x, y = noise(150), np.arange(150) % 3
    source = {"x_train": x[:90], "x_val": x[90:120].copy(), "x_test": x[120:]}
    source |= {"y_train": y[:90], "y_val": y[90:120], "y_test": y[120:]}
    source["x_val"][:count] = source[f"x_{other}"][:count]
    data = load_dataset(source)
    assert not pictures(data.val) & (pictures(data.test) | pictures(data.train))
    assert len(data.test) == 30 and len(data.val) == (26 if count == 4 else 18)
    assert f"{count} val images have a copy or a group in {other}" in data.summary()


def test_drawn_signs_repeat_and_only_the_held_out_ones_feel_the_knobs():
    hard, easy = drawn_signs(), drawn_signs(light=0, tilt=0, blur=0, hidden=0)
    assert np.array_equal(hard["x_train"], easy["x_train"])
    assert hard["x_val"].mean() < 0.6 * easy["x_val"].mean()
    assert not np.array_equal(drawn_signs(seed=1)["x_train"], hard["x_train"])
    assert "drawn by augkit to teach" in load_dataset("signs-drawn").summary()
