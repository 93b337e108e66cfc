"""AutoAugment's speed against torchvision and timm: one thread, one draw for each image.

    python benchmarks/transforms.py [--npz cifar10.npz] [--photos FOLDER]
    python benchmarks/transforms.py --device cuda

Every peer runs the same published policy, with nearest-neighbour resampling, on PIL images and on
tensors where it takes them. A row names the fastest. No peer pays for converting its input.
"""

import argparse
import random
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook
from PIL import Image, ImageOps
from timing import print_table, side_by_side
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.functional import pil_to_tensor

from augkit import AutoAugment, Policy, RandAugment, TrivialAugment
from augkit._run.devices import hardware
from augkit.ops import PHOTO_OPS
from augkit.policy import PUBLISHED

BASE = {"crop": 0.125, "flip": True, "cutout": 0.5}
COLUMNS = ["Policy", "augkit, µs/image", "Fastest peer", "Peer, µs/image", "Ratio"]
TIMM_NAMES = {
    "TranslateX": "TranslateXRel",
    "TranslateY": "TranslateYRel",
    "Posterize": "PosterizeOriginal",
}
FIRST_CALL = """
import time, torch, torchvision
start = time.perf_counter()
import augkit
augment = augkit.AutoAugment(augkit.Policy.published("cifar10"))
imported = time.perf_counter()
augment(torch.zeros(8, 3, 32, 32, dtype=torch.uint8))
print(imported - start, time.perf_counter() - imported)
"""


class Pictures:
    """Real images at any size: the .npz's where they have that size, else cut from photos."""

    def __init__(self, npz, folder):
        self.small = (
            [] if npz is None else list(map(Image.fromarray, np.load(npz)["x_train"][:512]))
        )
        if folder is None:
            photo = Image.open(cbook.get_sample_data("grace_hopper.jpg"))
            self.photos = [photo.crop((x, x, x + 320, x + 320)) for x in range(0, 192, 6)]
        else:
            paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".png"))
            self.photos = [Image.open(path) for path in paths[:: max(1, len(paths) // 64)]]

    def __call__(self, count, height, width, mode="RGB"):
        if self.small and self.small[0].size == (width, height):
            images = self.small
        else:
            images = [ImageOps.fit(photo, (width, height)) for photo in self.photos]
        return [images[i % len(images)].convert(mode) for i in range(count)]


def stack(images):
    return torch.stack([pil_to_tensor(image) for image in images])


def each(transform, images):
    for image in images:
        transform(image)


def timm_transform(policy, mode):
    from timm.data import auto_augment as timm  # the GPU run needs no timm

    options = {"interpolation": Image.Resampling.NEAREST, "img_mean": (128,) * len(mode)}

    def step(op, probability, level):
        return timm.AugmentOp(TIMM_NAMES.get(op, op), probability, level * 10 / 9, options)

    return timm.AutoAugment([[step(*args) for args in sub] for sub in policy.sub_policies])


def fastest_peer(name, images, clock):
    """A short heat picks the peer that augkit then runs against."""
    table, tensors = v1.AutoAugmentPolicy(name), list(stack(images))
    peers = {
        "timm, PIL": (timm_transform(Policy.published(name), images[0].mode), images),
        "v1, PIL": (v1.AutoAugment(table, fill=128), images),
        "v2, PIL": (v2.AutoAugment(table, fill=128), images),
        "v1, tensor": (v1.AutoAugment(table, fill=128), tensors),
        "v2, tensor": (v2.AutoAugment(table, fill=128), tensors),
    }
    heat = {peer: partial(each, call, inputs[:80]) for peer, (call, inputs) in peers.items()}
    seconds = side_by_side(heat, rounds=2, clock=clock)
    best = min(seconds, key=seconds.get)
    return best, partial(each, *peers[best])


def compare(name, images, feeds, clock):
    """One row for each way of feeding the images to augkit."""
    augment, batch = AutoAugment(Policy.published(name)), stack(images)
    peer, peer_call = fastest_peer(name, images, clock)
    inputs = {"batch": [batch] * 8, "PIL": images, "batch of one": batch.split(1)}
    rivals = {feed: partial(each, augment, inputs[feed]) for feed in feeds}
    seconds = side_by_side({**rivals, peer: peer_call}, clock=clock)
    theirs = seconds[peer] / len(images) * 1e6
    for feed in feeds:
        ours = seconds[feed] / len(images) * 1e6 / (8 if feed == "batch" else 1)
        label = f"batch of {len(images)}" if feed == "batch" else feed
        yield label, name, f"{ours:.2f}", peer, f"{theirs:.0f}", f"{theirs / ours:.1f}×"


def speed_rows(pictures, clock):
    for side in (32, 64, 96, 128, 224):
        images = pictures(512 if side == 32 else 128, side, side)
        for name in PUBLISHED:
            for row in compare(name, images, ["batch", "PIL"], clock):
                yield f"{side} px", *row


def photo_peers(policy):
    """The same policy in torchvision and albumentations. timm has only one of the six ops."""
    import albumentations as A
    import cv2

    cv2.setNumThreads(1)

    def step(op, p, level):
        near = {"interpolation": cv2.INTER_NEAREST, "fill": 128, "p": p}
        return {
            "VerticalFlip": lambda: A.VerticalFlip(p=p),
            "QuarterTurn": lambda: A.RandomRotate90(p=p),
            "Zoom": lambda: A.Affine(
                scale=(1 / (1 + level / 20), 1 + level / 20), keep_ratio=True, **near
            ),
            "Hue": lambda: A.HueSaturationValue(3.6 * level, 0, 0, p=p),
            "Blur": lambda: A.GaussianBlur((9, 9), (0.2 * level,) * 2, p=p),
            "Noise": lambda: A.GaussNoise((3 * level / 255,) * 2, p=p),
        }[op]()

    theirs = A.Compose(
        [A.OneOf([A.Sequential([step(*x) for x in sub], p=1) for sub in policy.sub_policies], p=1)]
    )
    return policy.to_torchvision(), lambda image: theirs(image=image)


def photo_rows(pictures, clock):
    """Every ordered pair of the six ops, and then each alone."""
    pairs = [
        [(a, 0.7, 3 + n % 7), (b, 0.7, 9 - n % 7)]
        for n, (a, b) in enumerate(permutations(PHOTO_OPS, 2))
    ]
    policies = {"all pairs": Policy(pairs)} | {op: Policy([[(op, 1, 6)]]) for op in PHOTO_OPS}
    for side, count in [(32, 256), (224, 48)]:
        images = pictures(count, side, side)
        batch, arrays = stack(images), [np.array(image) for image in images]
        for name, policy in policies.items():
            vision, albumentations = photo_peers(policy)
            rivals = {
                "ours": partial(AutoAugment(policy), batch),
                "v2, PIL": partial(each, vision, images),
                "v2, tensor": partial(each, vision, batch),
                "albumentations": partial(each, albumentations, arrays),
            }
            micros = {k: 1e6 * v / count for k, v in side_by_side(rivals, 3, clock).items()}
            ours, peer = micros.pop("ours"), min(micros, key=micros.get)
            yield (
                f"{side} px",
                name,
                f"{ours:.2f}",
                peer,
                f"{micros[peer]:.0f}",
                f"{micros[peer] / ours:.1f}×",
            )


def odd_rows(pictures, clock):
    for label, images, feed in [
        ("28 px, grey", pictures(512, 28, 28, "L"), "batch"),
        ("75×131", pictures(128, 75, 131), "batch"),
        ("32 px", pictures(512, 32, 32), "batch of one"),
    ]:
        for row in compare("cifar10", images, [feed], clock):
            yield label, *row


def scaling_rows(pictures, clock):
    augment = AutoAugment(Policy.published("cifar10"))
    for side, count in [(32, 128), (32, 1280), (32, 12_800), (224, 32), (224, 320)]:
        batch = stack(pictures(count, side, side))
        seconds = side_by_side({"ours": partial(augment, batch)}, clock=clock)["ours"]
        extra = extra_bytes(partial(augment, batch)) - batch.nbytes
        yield f"{side} px", count, f"{seconds / count * 1e6:.2f}", f"{extra / batch[0].nbytes:.1f}"


def extra_bytes(call):
    """All that torch allocates, plus the peak of what NumPy and Numba do."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak + sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())


def transform_rows(pictures, clock):
    batch = stack(pictures(512, 32, 32))
    calls = {name: partial(augment, batch) for name, augment in with_base().items()}
    for name, seconds in side_by_side(calls, rounds=30, clock=clock).items():
        yield name, f"{seconds / len(batch) * 1e6:.2f}"


def with_base():
    policies = {name: AutoAugment(Policy.published(name), **BASE) for name in PUBLISHED}
    return {**policies, "trivial": TrivialAugment(**BASE), "rand": RandAugment(**BASE)}


def on_cpu(pictures, clock):
    print_table(["Images", "Fed as", *COLUMNS], speed_rows(pictures, clock))
    print_table(["Images", "Fed as", *COLUMNS], odd_rows(pictures, clock))
    print_table(["Images", *COLUMNS], photo_rows(pictures, clock))
    header = ["Images", "Batch", "µs/image", "Memory beyond the output, in images"]
    print_table(header, scaling_rows(pictures, clock))
    print_table(["With crop, flip and Cutout, 32 px", "µs/image"], transform_rows(pictures, clock))
    times = subprocess.check_output([sys.executable, "-c", FIRST_CALL], text=True).split()
    header = ["Import, after torch and torchvision, s", "First call once compiled, s"]
    print_table(header, [[f"{float(seconds):.2f}" for seconds in times]])


def gpu_rows(batch, device):
    there = batch.to(device)
    policies = {name: AutoAugment(Policy.published(name)) for name in PUBLISHED}
    extras = {f"{name} + crop, flip, Cutout": augment for name, augment in with_base().items()}
    for name, augment in {**policies, **extras}.items():
        ours, exact = (
            augment(images, generator=torch.Generator().manual_seed(0)) for images in (there, batch)
        )
        seconds = side_by_side({name: partial(each, augment, [there] * 10)}, device=device)[name]
        rate = f"{10 * len(batch) / seconds / 1e6:.2f}"
        yield name, rate, f"{seconds * 100:.2f}", torch.equal(ours.cpu(), exact)


def on_gpu(pictures, device, count):
    batch = stack(pictures(count, 32, 32))
    header = [f"{count:,} at 32 px", "Million images/s", "ms/batch", "Equal to the CPU"]
    print_table(header, gpu_rows(batch, device))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--npz", type=Path, help="small images, in x_train")
    parser.add_argument("--photos", type=Path, help="a folder of photos, for the other sizes")
    parser.add_argument("--cpu-time", action="store_true", help="steadier on a busy machine")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=8192, help="on a GPU")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random.seed(0)
    print(hardware(args.device))
    pictures = Pictures(args.npz, args.photos)
    if args.device == "cpu":
        on_cpu(pictures, time.process_time if args.cpu_time else time.perf_counter)
    else:
        on_gpu(pictures, args.device, args.batch)


if __name__ == "__main__":
    main()
