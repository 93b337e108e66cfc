"""From a folder of photos to a model, against what one would write with timm.

    python benchmarks/photos.py search PHOTOS    # time and test accuracy, against two rivals
    python benchmarks/photos.py choice SIGNS.npz # `auto` against each of its two models
    python benchmarks/photos.py predict PHOTOS   # after `search`

Each writes the record photos-NAME. The rivals get the same splits, and their images ready decoded.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from record import write
from scipy.stats import binomtest
from torch.nn import functional as F
from torchvision.transforms import v2

import augkit
from augkit._run.auto import PRETRAINED
from augkit.evaluation import predict

RIVAL, EPOCHS, RUNS = "resnet18.a1_in1k", 6, Path("runs/photos")
NORMALISE = v2.Compose(
    [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
    ]
)
PLAIN_PREDICT = """
import sys, timm, torch, torchvision
model = timm.create_model(f"local-dir:{sys.argv[1]}/timm", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
files = torchvision.datasets.ImageFolder(sys.argv[2], transform)
with torch.inference_mode():
    for images, _ in torch.utils.data.DataLoader(files, 32, num_workers=2):
        for p, label in zip(*model(images).softmax(1).max(1)):
            print(model.pretrained_cfg["label_names"][label], float(p))
"""


def timed(*words, cold=False):
    """Seconds and output of a Python process. A cold one has to download and decode."""
    with tempfile.TemporaryDirectory() as empty:
        env = os.environ | ({"AUGKIT_CACHE": empty, "HF_HOME": empty} if cold else {})
        start = time.perf_counter()
        printed = subprocess.check_output([sys.executable, *map(str, words)], env=env, text=True)
        return round(time.perf_counter() - start, 1), printed


def command(name, *words):
    shutil.rmtree(out := RUNS / name, ignore_errors=True)
    seconds, printed = timed("-m", "augkit", *words, "--out", out, cold=True)
    print(printed, flush=True)
    run = augkit.Result(out)
    kept = {key: run["delivered"][key] for key in ("accuracy", "interval", "images")}
    about = {key: run["settings"][key] for key in ("model", "learns")}
    return (
        kept
        | about
        | {"seconds": seconds, "why": run["why_this_model"], "test": run["images"]["test"]}
    )


def scored(right, start, **about):
    interval = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    seconds = round(time.perf_counter() - start, 1)
    return {
        "accuracy": float(np.mean(right)),
        "interval": list(interval),
        "seconds": seconds,
        **about,
    }


def at_224(split):
    return NORMALISE(v2.CenterCrop(224)(split.images))


def frozen_rival(data):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    start, net = time.perf_counter(), timm.create_model(RIVAL, pretrained=True, num_classes=0)
    x, test = (predict(net, at_224(split)).numpy() for split in (data.pooled.train, data.test))
    head = GridSearchCV(LogisticRegression(max_iter=2000), {"C": np.logspace(-2, 3, 6)})
    head.fit(x, data.pooled.train.labels.numpy())
    return scored(head.predict(test) == data.test.labels.numpy(), start)


def fine_tuned(train, held_out, classes, lr, epochs=EPOCHS):
    torch.manual_seed(0)
    net = timm.create_model(RIVAL, pretrained=True, num_classes=classes)
    steps = [
        v2.RandomResizedCrop(224, (0.35, 1)),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(),
    ]
    augment, optimizer = v2.Compose([*steps, NORMALISE]), torch.optim.AdamW(net.parameters(), lr)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(train)).split(32)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for rows in batches:
        optimizer.zero_grad()
        images = torch.stack([augment(image) for image in train.images[rows]])
        F.cross_entropy(net(images), train.labels[rows]).backward()
        optimizer.step()
        schedule.step()
    return (predict(net, at_224(held_out)).argmax(1) == held_out.labels).numpy()


def tuned_rival(data):
    """Its rate is chosen on validation, by short trainings. Only the last training is timed."""
    classes = data.num_classes
    val = {lr: fine_tuned(data.train, data.val, classes, lr, 2).mean() for lr in (1e-3, 3e-3)}
    start, lr = time.perf_counter(), max(val, key=val.get)
    right = fine_tuned(data.pooled.train, data.test, classes, lr)
    return scored(right, start, validation=list(val.items()))


def search(folder):
    data = augkit.load_dataset(folder, size=236, interpolation="bicubic")  # timm's crop keeps 224
    return {
        "`augkit search`": command("search", "search", folder),
        "`augkit train --seeds 1`": command("train", "train", folder, "--seeds", 1),
        "The same, with a frozen ResNet-18": command(
            "resnet",
            "train",
            folder,
            "--seeds=1",
            "--model",
            RIVAL,
            "--pretrained",
            "--learns=head",
        ),
        "Frozen ResNet-18, tuned logistic regression": frozen_rival(data),
        "ResNet-18 fine-tuned with TrivialAugment": tuned_rival(data),
    }


def choice(npz):
    """Enlarged to 64 px, so that they count as photos and `auto` has to choose."""
    arrays, folder = dict(np.load(npz)), RUNS / "signs"
    for split in ("train", "val", "test"):
        for n, (image, label) in enumerate(
            zip(arrays[f"x_{split}"], arrays[f"y_{split}"], strict=True)
        ):
            (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).resize((64, 64)).save(folder / split / f"{label}/{n}.png")
    named, rows = {"model": PRETRAINED, "pretrained": True}, {}
    for name, how in {
        "`auto`": {},
        "`fast`": {"model": "fast"},
        "Pretrained and frozen": named | {"learns": "head"},
        "Its last layers tuned": named | {"learns": "last"},
    }.items():
        how |= {"seeds": 1, "max_held_out": 600, "flip": False, "deliver": "none"}
        start, run = time.perf_counter(), augkit.train(folder, RUNS, subfolder=True, **how)
        right = np.arange(600) < round(600 * run["test_accuracy"][0])
        rows[name] = scored(right, start, model=run["settings"]["model"], why=run["why_this_model"])
    return rows


def predicting(folder):
    rows = {}
    augkit.train(folder, RUNS / "fast", preset="smoke", model="fast")  # decoding takes the time
    for name, count in [("search", 1000), ("resnet", 1000), ("fast", 1000), ("fast", 10_000)]:
        with tempfile.TemporaryDirectory() as root:
            (Path(root) / "new").mkdir()
            for n, path in zip(range(count), cycle(sorted(Path(folder).rglob("*.jpg")))):
                (Path(root) / f"new/{n:05}.jpg").symlink_to(path.resolve())
            ours, table = timed("-m", "augkit", "predict", RUNS / name, root)
            row = {"ours": ours}
            if name != "fast":
                row["plain"], theirs = timed("-c", PLAIN_PREDICT, RUNS / name, root)
                pairs = zip(table.splitlines()[1:], theirs.splitlines(), strict=True)
                row["agree"] = sum(a.split(",")[1] == b.split()[0] for a, b in pairs)
        rows[f"{augkit.Result(RUNS / name)['settings']['model']}, {count:,} photos"] = row
    return rows


if __name__ == "__main__":
    _, part, source = sys.argv
    rows = {"search": search, "choice": choice, "predict": predicting}[part](source)
    write(f"photos-{part}", ["python", "benchmarks/photos.py", part, source], "cpu", {"rows": rows})
