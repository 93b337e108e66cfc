"""The recorded runs, the scripts that make them, and the rule that judges the claims."""

import base64
import importlib
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from augkit._util.keys import digest
from augkit.course.claims import RECORDS, Beat, Claim, by_image, by_seed, claims, listed, record

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def test_the_tables_and_plots_agree_with_the_recorded_runs(script):
    tables = script("tables")
    for page in tables.PAGES:
        assert "<!-- end -->" in page.read_text("utf-8")
        assert tables.regenerated(page) == page.read_text("utf-8"), "run benchmarks/tables.py"
    for path, (_, source) in tables.plots().items():
        with Image.open(path) as picture:
            assert picture.info["Source"] == digest(json.dumps(source, sort_keys=True)), (
                "run benchmarks/tables.py"
            )


@pytest.mark.parametrize("claim", claims().values(), ids=claims())
def test_each_claim_shows_what_it_compares(claim):
    assert claim.reason or claim.verdict in ("reproduced", "not run")
    cells = {cell for row in listed()["tables"][claim.table] for cell in row}
    assert {cell for cell in claim.cells() if "ops" not in cell} <= cells


def test_each_row_is_recorded_as_the_script_would_train_it(script):
    rows = script("papers").ROWS
    assert not rows.keys() & claims().keys(), "the script could not tell the row from the claim"
    recorded = list(filter(record, rows))
    assert {path.stem for path in RECORDS.glob("*.json") if "hits" in record(path.stem)} == {
        *recorded
    }
    for name in recorded:
        run, row, one = record(name), rows[name], rows[name].training
        tried = run["tuning"] or [({}, 0)]
        assert run["settings"] == one.settings | max(tried, key=lambda x: x[1])[0]
        assert (run["policy"], run["mix"], len(run["seeds"])) == (one.policy, one.mix, row.seeds)
        assert by_image(name).mean() == pytest.approx(np.mean(by_seed(name)), abs=1e-4)


def test_a_claim_needs_its_whole_interval_above_zero(monkeypatch):
    def recorded(hits, drift=0.0):
        packed = base64.b64encode(zlib.compress(3 * hits.astype(np.uint8)))
        seeds = [hits.mean() + n * drift for n in (-1, 0, 1)]
        return {"test_accuracy": seeds, "hits": {"test_accuracy": packed}}

    def verdict(ours, *margin):
        return Claim("", "", "", "", [Beat("", ours, "base", *margin)]).verdict

    rank = np.arange(2000)
    runs = {"base": recorded(rank < 1000), "steady": recorded(rank < 1030)}
    runs |= {"lucky seeds": recorded(rank < 1030, 0.02), "other images": recorded(rank >= 970)}
    monkeypatch.setattr("augkit.course.claims.record", runs.get)
    assert (verdict("steady"), verdict("steady", 0.03)) == ("reproduced", "contradicted")
    assert verdict("lucky seeds") == verdict("other images") == "inconclusive"


def test_fetch_makes_the_datasets_from_their_sources(script, monkeypatch, tmp_path):
    datasets, fetch = pytest.importorskip("datasets"), script("fetch")
    kinds = datasets.Features(img=datasets.Image(), label=datasets.ClassLabel(names=["a", "b"]))
    greys = {"img": [Image.new("L", (40, 50), n) for n in range(9)], "label": [0] * 4 + [1] * 5}
    split = datasets.Dataset.from_dict(greys, kinds)
    monkeypatch.setattr(fetch.hub, "fetch", lambda name: {"train": split, "test": split})
    monkeypatch.setattr(fetch, "PARTS", {"cifar100-part": ("cifar100", 8, 3)})
    (photos := tmp_path / "flower_photos" / "roses").mkdir(parents=True)
    (photos.parent / "LICENSE.txt").touch()
    for n in range(151):
        (photos / f"{n}.jpg").touch()
    archive = shutil.make_archive(tmp_path / "served", "gztar", tmp_path, "flower_photos")
    monkeypatch.setattr(
        fetch, "download_and_extract_archive", lambda _, to: shutil.unpack_archive(archive, to)
    )
    fetch.main(folder := tmp_path / "datasets")
    made = np.load(folder / "reduced-cifar100.npz")
    assert made["x_train"].shape == (8, 32, 32, 3) and len(made["y_test"]) == 3
    assert ((made["x_train"][:, 0, 0, 0] >= 4) == made["y_train"]).all()
    assert len(list(folder.glob("flowers/roses/*.jpg"))) == 150
