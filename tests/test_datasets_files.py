"""Folders, tables, Parquet files with the Hub's columns, and the cache."""

import os
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image

from augkit._data import hub, load_dataset, pixels


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AUGKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def decoded(monkeypatch):
    """Grows by one for each image that is decoded."""
    calls, fitted = [], pixels.fitted
    monkeypatch.setattr(pixels, "fitted", lambda *args: calls.append(1) or fitted(*args))
    return calls


def save(path, colour, size=(8, 8)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)


@pytest.fixture
def root(tmp_path):
    """Red tells an image's class, and green its number."""
    for red, name in enumerate(["cat", "dog"]):
        for number in range(20):
            save(tmp_path / "pets" / name / f"{number}.bmp", (red, number, 0))
    return tmp_path / "pets"


def colours(split):
    return {tuple(colour) for colour in split.images[:, :, 0, 0].tolist()}


def parts(data):
    return [data.train, data.search_val, data.verdict_val, data.test]


def test_clutter_is_neither_a_class_nor_an_image(root):
    clean = load_dataset(root)
    for name in [".ipynb_checkpoints/a.png", "cat/.ipynb_checkpoints/a.png", "__MACOSX/cat/a.png"]:
        save(root / name, "blue")
    for name in [".DS_Store", "cat/._1.jpg", "dog/Thumbs.db", "LICENSE", "cat/notes.txt"]:
        (root / name).write_text("not an image")
    data = load_dataset(root)
    assert data.fingerprint == clean.fingerprint
    assert "LICENSE" in data.summary() and "notes.txt" in data.summary()
    assert "Thumbs" not in data.summary()


def test_odd_names_and_mixed_sizes(root):
    save(root / "cat" / "sub folder" / "é 1.JPG", "red", (300, 200))
    (root / "dog").rename(root / unicodedata.normalize("NFD", "chien âgé"))
    data = load_dataset(str(root))
    assert data.class_names == ["cat", "chien âgé"]
    assert sum(map(len, parts(data))) == 41
    assert data.train.images.shape[1:] == (3, 64, 64)
    assert "8×8 to 300×200" in data.summary()


def test_split_folders_with_a_class_missing(root, tmp_path):
    shutil.copytree(root, tmp_path / "all" / "Train")
    for number in range(2):
        save(tmp_path / "all" / "valid" / "dog" / f"{number}.png", (1, 99, number))
    data = load_dataset(tmp_path / "all")
    assert colours(data.val) == {(1, 99, 0), (1, 99, 1)}
    assert all(split.labels.tolist() == split.images[:, 0, 0, 0].tolist() for split in parts(data))
    assert "no val images of: cat" in data.summary()
    save(tmp_path / "all" / "extra" / "dog" / "1.png", "red")
    beside = load_dataset(tmp_path / "all")
    assert beside.fingerprint == data.fingerprint and "extra/dog/ (1 file)" in beside.summary()


def test_train_can_be_a_class(root):
    (root / "dog").rename(root / "train")
    assert load_dataset(root).class_names == ["cat", "train"]


def test_wrong_paths(root, monkeypatch):
    monkeypatch.chdir(root.parent)
    monkeypatch.setattr(hub, "fetch", lambda name: pytest.fail("looked on the Hub"))
    for path in ["pets/cta", "cifar1O", ""]:
        with pytest.raises(FileNotFoundError, match=f"no file or folder '{path}'"):
            load_dataset(path)
    with pytest.raises(ValueError, match="one folder of images for each"):
        load_dataset("pets/cat")
    with pytest.raises(ValueError, match="is not a folder"):
        load_dataset("pets/cat/1.bmp")


def palette():
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "name", "options", "seen"),
    [
        (Image.new("I;16", (8, 8), 0x8000), "a.png", {}, (128, 128, 128)),
        (Image.new("I;16", (8, 8), 7), "a.png", {"transparency": 7}, (255, 255, 255)),
        (Image.new("F", (8, 8), 0.2), "a.tif", {}, (51, 51, 51)),
        (Image.new("1", (8, 8), 1), "a.png", {}, (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "a.png", {}, (127, 127, 127)),
        (Image.new("RGBA", (8, 8), (255, 0, 0, 128)), "a.png", {}, (255, 127, 127)),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "a.jpg", {}, (0, 255, 255)),
        (palette(), "a.gif", {}, (10, 20, 30)),
        (palette(), "a.png", {"transparency": 1}, (255, 255, 255)),
    ],
)
def test_images_load_as_a_viewer_shows_them(root, image, name, options, seen):
    image.save(root / "cat" / name, **options)
    assert seen in set.union(*map(colours, parts(load_dataset(root))))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("size", "shape"), [(None, (96, 64)), (16, (16, 16))])
def test_exif_rotation(tmp_path, suffix, size, shape):
    exif = Image.Exif()
    exif[0x0112] = 6  # the stored left side is the top
    for number in range(8):
        image = Image.new("RGB", (96, 64), (number * 4,) * 3)
        image.paste("white", (0, 0, 48, 64))
        (folder := tmp_path / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{number}.{suffix}", exif=exif)
    images = load_dataset(tmp_path / "photos", size=size).train.images
    assert images.shape[2:] == shape
    assert images[:, :, 0].min() > 200 and images[:, :, -1].max() < 50


def test_grey_files_have_one_channel(root):
    for number, path in enumerate(root.glob("*/*")):
        Image.new("L", (5, 7), number).save(path)
    assert load_dataset(root).train.images.shape[1:] == (1, 7, 5)


def test_broken_files_are_named_together(root):
    Image.effect_noise((64, 64), 50).save(cut := root / "cat" / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:900])
    (root / "dog" / "empty.png").touch()
    with pytest.raises(ValueError, match=r"2 image\(s\) cannot be read") as error:
        load_dataset(root)
    assert "cut.jpg" in str(error.value) and "empty.png" in str(error.value)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11, 50])
def test_too_many_pixels(root, monkeypatch, side):
    save(root / "cat" / "huge.png", "red", (side, side))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match=r"huge\.png .*MAX_IMAGE_PIXELS"):
        load_dataset(root)


def test_only_files_in_use_are_decoded(root, decoded):
    with pytest.raises(ValueError, match="memory_gb"):
        load_dataset(root, size=20_000)
    load_dataset(root, max_train=6, max_held_out=4)
    assert len(decoded) == 14


def test_identical_files_never_straddle(root):
    for path in list(root.glob("*/*")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    assert sum(len(colours(split)) for split in parts(load_dataset(root))) == 40


ROWS = "".join(f"{c}/{n}.bmp,{c},g{n // 2}\n" for c in ["cat", "dog"] for n in range(20))
TABLE = "path,label,group\n" + ROWS


def load_table(root, text, encoding="utf-8", **options):
    (root / "table.csv").write_bytes(text.encode(encoding))
    return load_dataset(root / "table.csv", **options)


@pytest.mark.parametrize("seed", range(3))
def test_groups_never_straddle(root, seed):
    shutil.copy(root / "cat" / "0.bmp", root / "cat" / "19.bmp")  # joins groups 0 and 9
    data = load_table(root, TABLE, split_seed=seed)
    groups = [{green // 2 % 9 for _, green, _ in colours(split)} for split in parts(data)]
    assert sum(map(len, groups)) == 9
    assert all(split.labels.unique().tolist() == [0, 1] for split in parts(data))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t").replace("/", "\\"),
        'My pets, 2024\n\n"Path", "LABEL",Group \n,,\n' + ROWS.replace(",", " , ") + ",,\n",
        TABLE.replace("\n", ",x,\n"),
    ],
)
def test_tables_as_spreadsheets_save_them(root, text):
    assert load_table(root, text).fingerprint == load_table(root, TABLE).fingerprint


def test_a_table_gives_splits(root):
    rows = ROWS.replace("g0", "Test").replace("g1", "valid")
    for group in range(2, 10):
        rows = rows.replace(f"g{group}", "train")
    data = load_table(root, "path,label,split\n" + rows)
    assert {green for _, green, _ in colours(data.test)} == {0, 1}
    assert {green for _, green, _ in colours(data.val)} == {2, 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS, "needs a header"),
        ("path,label\n", "lists no images"),
        ("path,label\ncat/1.bmp,\n", "none of the 1 images has a label"),
        ("path,label,label\n" + ROWS, "two columns named label"),
        ("path,label\n" + ROWS, "line 2: too many cells"),
        ("path,label,split\n" + ROWS, "line 2: .* not 'g0'"),
        (TABLE + ",cat,\n", "line 42: the path is empty"),
        (TABLE.replace("cat/14.bmp,cat,g7", 'cat/14.bmp,cat,"blurry'), "line 16: a quote"),
        (TABLE.replace("g7", '"blurry', 1).replace("g9", '5"', 1), "line 16: a quote"),
        ("file,colour,animal\n" + ROWS, "colour, animal. Name it with label_column"),
        (
            TABLE.replace("cat/", "").replace("dog/", "").replace(",cat", ",a"),
            "may be .* image_folder",
        ),
        (TABLE + "cat/lost.bmp,cat\n", r"lost\.bmp \(line 42\)"),
        (TABLE + "cat/only-dog.bmp,cat\n", "only-dog"),
    ],
)
def test_bad_tables(root, text, message):
    save(root / "dog" / "only-dog.bmp", "red")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_table(root, text, "cp1252")


def test_the_cache_is_used_until_a_file_changes(root, cache, decoded):
    first, again = load_dataset(root), load_dataset(root)
    assert (again.fingerprint, again.summary()) == (first.fingerprint, first.summary())
    assert len(decoded) == 40
    before = (path := root / "cat" / "3.bmp").stat()
    save(path, (0, 3, 1))
    if os.name == "posix":  # the same length and, put back, the same mtime
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_dataset(root).fingerprint != first.fingerprint
    path.unlink()
    assert sum(map(len, parts(load_dataset(root)))) == 39
    assert len(list(cache.iterdir())) == 1
    assert load_dataset(root, size=4).train.images.shape[2] == 4


def test_a_damaged_or_unwritable_cache_is_harmless(root, cache):
    data = load_dataset(root)
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    at = whole.index(data.train.images.numpy().tobytes())
    for damaged in [b"", whole[:-50], whole[:at] + b"\x77" + whole[at + 1 :]]:
        path.write_bytes(damaged)
        assert load_dataset(root).fingerprint == data.fingerprint
    shutil.rmtree(cache)
    cache.write_text("a file where the folder should be")
    assert load_dataset(root).fingerprint == data.fingerprint


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    """The real library, offline. It reads a local folder named like a repository as that one."""
    library = pytest.importorskip("datasets")
    monkeypatch.setattr(library.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "hub-cache")
    monkeypatch.chdir(tmp_path)
    return library


def hub_split(datasets, number, image="image", labels=("label",), unlabelled=False):
    photos = [Image.new("RGB", (8, 8), (i % 2, i, number)) for i in range(20)]
    photos[0] = Image.new("L", (8, 8), 0) if number == 0 else photos[0]
    columns = {image: photos} | {name: [0] * 20 for name in labels}
    columns[labels[-1]] = [-1] * 20 if unlabelled else [0, 1] * 10
    kinds = {image: datasets.Image()} | dict.fromkeys(labels, datasets.ClassLabel(names=["z", "a"]))
    return datasets.Dataset.from_dict(columns, datasets.Features(kinds))


@pytest.mark.parametrize(
    ("name", "folder", "image", "labels", "held_out"),
    [
        ("cifar10", "uoft-cs/cifar10", "img", ["label"], "test"),
        ("cifar100", "uoft-cs/cifar100", "img", ["coarse_label", "fine_label"], "test"),
        ("svhn", "ufldl-stanford/svhn", "image", ["label"], "test"),
        ("fashion-mnist", "zalando-datasets/fashion_mnist", "image", ["label"], "test"),
        ("tiny-imagenet", "zh-plus/tiny-imagenet", "image", ["label"], "valid"),
        ("hf:someone/birds", "someone/birds", "photo", ["species"], "test"),
    ],
)
def test_hub_datasets(datasets, tmp_path, name, folder, image, labels, held_out):
    config = "cropped_digits" if name == "svhn" else "default"
    card = f"---\nconfigs:\n- config_name: {config}\n  data_files:\n"
    (tmp_path / folder).mkdir(parents=True)
    for number, split in enumerate(["train", held_out, "extra"]):
        hub_split(datasets, number, image, labels).to_parquet(f"{folder}/{split}.parquet")
        card += f"  - split: {split}\n    path: {split}.parquet\n"
    (tmp_path / folder / "README.md").write_text(card + "---\n")
    data = load_dataset(name)
    assert data.class_names == ["z", "a"]
    given = data.test  # Tiny ImageNet is tested on its "valid"
    assert given.images[:, :, 0, 0].tolist() == [[i % 2, i, 1] for i in range(20)]
    assert torch.equal(data.train.labels, data.train.images[:, 0, 0, 0].long())
    assert sum(map(len, parts(data))) == 40 and "'extra'" in data.summary()


def test_hub_objects(datasets):
    train, test = hub_split(datasets, 0), hub_split(datasets, 1, unlabelled=True)
    data = load_dataset(datasets.DatasetDict(train=train, test=test))
    assert data.fingerprint == load_dataset(train).fingerprint
    assert sum(map(len, parts(load_dataset(train.select(np.arange(19, 9, -1)))))) == 10
    with pytest.raises(ValueError, match="one ClassLabel column"):
        load_dataset(hub_split(datasets, 0, labels=["genus", "species"]))
