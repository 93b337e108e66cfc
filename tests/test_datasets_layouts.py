"""Folders, tables and zips as people really have them: each gives what the clean one gives."""

import os
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import augkit
from augkit._data import gallery, load_dataset

SPLITS = {"train": range(12), "test": range(12, 16)}


def write(root, layout):
    """Red tells an image's class, and green its number."""
    for red, label in enumerate(["cat", "dog"]):
        for split, numbers in SPLITS.items():
            for n in numbers:
                path = root / layout.format(split=split, label=label) / f"{label}{n}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.new("RGB", (8, 8), (red, n, 0)).save(path)
    return root


def is_right(data, given_test=True):
    parts = data.splits.values()
    return (
        data.class_names == ["cat", "dog"]
        and sum(map(len, parts)) == 32
        and all(part.labels.tolist() == part.images[:, 0, 0, 0].tolist() for part in parts)
        and (
            not given_test or sorted(data.test.images[:, 1, 0, 0]) == sorted([*SPLITS["test"]] * 2)
        )
    )


@pytest.mark.parametrize(
    "layout",
    [
        "{split}ing_set/{label}",
        "seg_{split}/seg_{split}/{label}",
        "{label}/{split}",
        "download/pets/{label}/{split}/images",
        "my test data/{split}Data/{label}",
        "{split}/images/{label}/raw",
    ],
)
def test_layouts_with_splits(tmp_path, layout):
    data = load_dataset(write(tmp_path, layout))
    assert is_right(data) and any("folders read like" in note for note in data.notes)


@pytest.mark.parametrize("layout", ["pets/pets/{label}", "train/train/{label}", "{label}/images"])
def test_layouts_without_splits(tmp_path, layout):
    assert is_right(load_dataset(write(tmp_path, layout)), given_test=False)


@pytest.mark.parametrize("extra", ["test/unknown", "test", "test/test", "samples", "samples/cat"])
def test_unlabelled_folders_beside_the_training_split_are_skipped(tmp_path, extra):
    (write(tmp_path, "train/{label}") / extra).mkdir(parents=True)
    Image.new("RGB", (8, 8), "blue").save(tmp_path / extra / "1.png")
    data = load_dataset(tmp_path)
    assert is_right(data, given_test=False) and f"{extra}/ (1 file)" in data.summary()


def test_siblings_that_hold_the_same_folders_are_not_taken_for_classes(tmp_path):
    write(tmp_path, "{split}/{label}")
    (
        (tmp_path / "train").rename(tmp_path / "batch1"),
        (tmp_path / "test").rename(tmp_path / "batch2"),
    )
    assert is_right(load_dataset(tmp_path), given_test=False)
    (tmp_path / "batch1").rename(tmp_path / "indoors")
    with pytest.raises(ValueError, match=r"batch2, indoors each hold cat, dog.*class_level=2"):
        load_dataset(tmp_path)
    assert is_right(load_dataset(tmp_path, class_level=2), given_test=False)
    assert load_dataset(tmp_path, class_level=1).class_names == ["batch2", "indoors"]


@pytest.mark.parametrize("stray", ["samples", "pets/pets/{label}"])
def test_samples_or_a_second_copy_are_no_class(tmp_path, stray):
    assert is_right(load_dataset(write(write(tmp_path, "pets/{label}"), stray)), given_test=False)


def test_split_folders_are_no_classes_and_a_table_may_say_which_are(tmp_path):
    with pytest.raises(ValueError, match="one folder of images for each"):
        load_dataset(write(tmp_path, "{split}"))
    table(tmp_path, "id,label,split", "{name},{label},{split}")
    assert is_right(load_dataset(tmp_path))
    (tmp_path / "train").rename(tmp_path / "morning"), (tmp_path / "test").rename(tmp_path / "noon")
    with pytest.raises(ValueError, match=r"morning, noon, and labels\.csv gives cat, dog"):
        load_dataset(tmp_path)


def test_a_missing_training_file_is_not_taken_from_the_test_folder(tmp_path):
    path = table(write(tmp_path, "{split}"), "id,label", "{name},{label}")
    with pytest.raises(FileNotFoundError, match="cat12"):
        load_dataset(path.rename(tmp_path / "train.csv"))


def test_classes_may_be_named_like_splits(tmp_path):
    write(tmp_path, "{label}")
    (
        (tmp_path / "cat").rename(tmp_path / "bullet train"),
        (tmp_path / "dog").rename(tmp_path / "test tube"),
    )
    shutil.copytree(tmp_path / "test tube", tmp_path / "van")
    assert load_dataset(tmp_path).class_names == ["bullet train", "test tube", "van"]


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such a name")
def test_a_folder_name_that_is_not_utf_8_survives_a_whole_run(tmp_path):
    root = write(tmp_path / os.fsdecode(b"\xe9t\xe9"), "{label}")
    (root / "cat").rename(root / os.fsdecode(b"caf\xe9"))
    result = augkit.train(root, tmp_path / "run", preset="smoke", flip=False)
    assert result["class_names"] == ["caf\\xe9", "dog"]


def test_a_zip_and_its_limits(tmp_path):
    write(tmp_path / "pets", "wrapper/{split}/{label}")
    path = shutil.make_archive(tmp_path / "pets", "zip", tmp_path / "pets")
    assert is_right(load_dataset(path)) and is_right(load_dataset(path))
    with pytest.raises(ValueError, match="unpacks to"):
        load_dataset(path, memory_gb=1e-7)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../outside.png", "x")
    with pytest.raises(ValueError, match="leads out of it"):
        load_dataset(path)


def table(root, header, row, encoding="utf-8", extra=""):
    rows = [
        row.format(label=label, n=n, split=split, cat=1 - red, dog=red, name=f"{label}{n}")
        for red, label in enumerate(["cat", "dog"])
        for split, numbers in SPLITS.items()
        for n in numbers
    ]
    (root / "labels.csv").write_text("\n".join([header, *rows, extra]), encoding)
    return root / "labels.csv"


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("id,label,split", "{name},{label},{split}", "utf-8"),
        ("filename,label,split", "{name}.png,{label},{split}", "utf-16"),
        ("id,image,choice,split", "{n},/data/upload/{name}.png,{label},{split}", "utf-8"),
        ("image_id,cat,dog,split", "{name},{cat},{dog}.0,{split}", "utf-8"),
        ("path;label;split;note", "C:\\Zoé\\IMAGES\\{name}.PNG;{label};{split};déjà vu", "cp1252"),
        (
            "id,image,choice,split",
            "{n},/data/upload/1/0a1b2c3d-{name}.png,{label},{split}",
            "utf-8",
        ),
        ("file,x,y,class_id,class_name,split", "{name},3,{n},{dog},{label},{split}", "utf-8"),
        ("File Name,Animal,split", "{name}.png,{label}\u00a0,{split}", "utf-8"),
        ("path,label,split,note", 'images/{name}.png,{label},{split},"one,\ntwo, three"', "utf-8"),
    ],
)
def test_tables(tmp_path, header, row, encoding):
    path = table(write(tmp_path, "images"), header, row, encoding)
    assert is_right(load_dataset(path)) and is_right(load_dataset(tmp_path))


def test_a_setting_resolves_an_ambiguous_table(tmp_path):
    write(tmp_path, "small"), write(tmp_path, "large")
    path = table(tmp_path, "scan,kind,round", "{name},{label},{split}")
    how = {"path_column": "scan", "label_column": "kind", "image_folder": "large"}
    assert is_right(load_dataset(path, **how), given_test=False)
    for name in ("label_column", "image_folder"):
        with pytest.raises(ValueError, match=name):
            load_dataset(path, **how | {name: None})


def test_labels_in_other_spellings_are_one_class_and_missing_ones_none(tmp_path):
    odd = ["dog0,1.0", "dog1, 01", "cat0,0.00", "cat1,NA", "cat2,-1", "cat3,", "lost,nan"]
    path = table(write(tmp_path, "images"), "id,label", "{name},{dog}", extra="\n".join(odd))
    data = load_dataset(path)
    assert data.class_names == ["0", "1"] and sum(map(len, data.splits.values())) == 35
    assert "4 unlabelled rows left out" in data.summary()
    assert load_dataset(path, unlabelled="nan,NA").class_names == ["-1", "0", "1"]
    signed = table(tmp_path, "id,label", "{name},-{cat}")
    assert load_dataset(signed).class_names == ["-0", "-1"]


def colour_png(values):
    """Pillow writes no 16-bit colour."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = b"IHDR" + struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("kind", ["png", "tif", "colour.png"])
def test_16_bit_files_share_one_scale(tmp_path, bits, kind):
    for n in range(16):
        values = np.full((6, 6), n * 16 << bits - 8, np.uint16)
        values[0, 0] = 65_535 * (n == 3)  # a dead pixel
        (path := tmp_path / str(n % 2) / f"{n}.{kind}").parent.mkdir(exist_ok=True)
        if kind == "colour.png":
            path.write_bytes(colour_png(np.stack([values] * 3, 2)))
        else:
            Image.fromarray(values).save(path)
    for stream in (False, True):
        data = load_dataset(tmp_path, stream=stream)
        seen = [x for part in data.splits.values() for x in part.images[:][:, 0, 3, 3].tolist()]
        assert (
            sorted(seen) == list(range(0, 256, 16)) and f"{2**bits - 1:,} white" in data.summary()
        )


def test_16_bit_images_of_a_torch_dataset_share_one_scale():
    data = load_dataset([(Image.new("I;16", (4, 4), 64 * n), n % 2) for n in range(16)])
    assert max(part.images.max() for part in data.splits.values()) == 240


def crops():
    for photo in gallery().values():
        for x, y in np.ndindex(3, 3):
            yield photo.crop((45 * x, 45 * y, 45 * x + 100, 45 * y + 90))


@pytest.mark.parametrize(
    ("suffix", "side"), [("jpg", 0.5), ("jpg", 1), ("webp", 0.7), ("heic", 0.8)]
)
def test_a_photo_and_its_saved_again_copy_stay_together(tmp_path, suffix, side):
    for n, photo in enumerate(crops()):
        (folder := tmp_path / str(n % 2)).mkdir(exist_ok=True)
        photo.save(folder / f"{n}.png")
        small = photo.resize((int(100 * side), int(90 * side)))
        small.save(folder / f"{n} copy.{suffix}", quality=70)
    data = load_dataset(tmp_path, size=16)
    assert "36 image(s) are copies" in data.summary() and len(data.train.units.unique()) * 2 == len(
        data.train
    )


def test_one_image_under_two_labels_is_named(tmp_path):
    write(tmp_path, "{label}")
    next(crops()).save(tmp_path / "cat" / "both.png")
    next(crops()).resize((50, 45)).save(tmp_path / "dog" / "again.jpg")
    (note,) = [note for note in load_dataset(tmp_path).notes if "two labels" in note]
    assert "cat/both.png (cat)" in note and "dog/again.jpg (dog)" in note


def test_frames_of_a_fixed_camera_are_not_copies(tmp_path):
    rng, scene = np.random.default_rng(0), np.array(gallery()["coffee"])
    for n in range(60):
        frame = scene + rng.normal(0, 6, scene.shape)
        (folder := tmp_path / str(n % 2)).mkdir(exist_ok=True)
        Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(folder / f"{n}.jpg")
    assert "copies" not in load_dataset(tmp_path).summary()
