"""Loading a folder of JPEG photos, against ImageFolder with Resize on the same cores.

    python benchmarks/loading.py PHOTOS [--count 10000] [--memory-count 100000]

The files are distinct crops of the JPEG photos under PHOTOS, written to a temporary folder (set
TMPDIR for another disk). Each measurement runs in a fresh process, with the files in the page
cache and the imports done. Needs Linux.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch
from PIL import Image, ImageOps
from timing import watch_memory
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from augkit._data import load_dataset
from augkit._data.pixels import cores
from augkit._run.devices import hardware

CORES = cores()
SIZE = 64


def mosaic(photos: list[Image.Image], tiles: int) -> Image.Image:
    """A larger photo with as much detail in each pixel. Enlarging one would flatter augkit."""
    whole = Image.new("RGB", (320 * tiles, 240 * tiles))
    for n in range(tiles**2):
        tile = ImageOps.fit(photos[n % len(photos)], (320, 240))
        whole.paste(tile, (320 * (n % tiles), 240 * (n // tiles)))
    return whole


def write_photos(photos: list[Image.Image], folder: Path, numbers: range) -> None:
    def write(number: int) -> None:
        photo, turn = photos[number % len(photos)], number // len(photos)
        path = folder / f"class{number % 10}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        crop = photo.crop((turn % 16, turn // 16 % 16, *photo.size))
        crop.save(path, quality=90, comment=str(number))

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, numbers))


def with_augkit(folder: Path) -> int:
    return sum(len(split) for split in load_dataset(folder, size=SIZE).splits.values())


def with_image_folder(folder: Path) -> int:
    transform = v2.Compose([v2.Resize(SIZE), v2.CenterCrop(SIZE), v2.PILToTensor()])
    loader = torch.utils.data.DataLoader(
        ImageFolder(folder, transform), 64, num_workers=CORES, multiprocessing_context="fork"
    )
    return len(torch.cat([images for images, _ in loader]))


def timed(load: Callable[[Path], int], folder: Path, cache: Path) -> tuple[int, float, float]:
    """Images, seconds, and the MB by which this process's peak memory grew."""
    os.environ["AUGKIT_CACHE"] = str(cache)
    growth, start = watch_memory(), time.perf_counter()
    return load(folder), time.perf_counter() - start, growth()


def measure(load: Callable[[Path], int], folder: Path, cache: Path) -> tuple[int, float, float]:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(timed, load, folder, cache).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--memory-count", type=int, default=100_000, help="0 skips this part")
    parser.add_argument("--tiles", type=int, default=1, help="join N×N photos into a larger one")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    paths = sorted(p for p in args.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not (photos := [Image.open(path).convert("RGB") for path in paths[:200]]):
        parser.error(f"no JPEG photos under {args.photos}")
    if args.tiles > 1:
        photos = [mosaic(photos[n:] + photos[:n], args.tiles) for n in range(len(photos))]
    pixels = sum(photo.width * photo.height for photo in photos) / len(photos)
    print(f"{hardware()}, {pixels / 1e6:.2f} megapixel photos -> {SIZE} px")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "photos")
        write_photos(photos, folder, range(args.count))
        rounds = [
            [
                measure(load, folder, Path(scratch, f"cache{repeat}"))[1]
                for load in (with_image_folder, with_augkit, with_augkit)
            ]
            for repeat in range(args.repeats)
        ]
        peer, first, again = map(min, zip(*rounds, strict=True))
        print(f"{args.count:,} photos, best of {args.repeats}")
        print(f"  ImageFolder, {CORES} workers  {peer:6.2f} s")
        print(f"  augkit, first load      {first:6.2f} s  {peer / first:.1f}× as fast")
        print(f"  augkit, loading again   {again:6.2f} s")
        if args.memory_count:
            write_photos(photos, folder, range(args.count, args.memory_count))
            count, seconds, grown = measure(with_augkit, folder, Path(scratch, "cache"))
            print(f"{count:,} photos in {seconds:.1f} s")
            print(f"  peak memory grew by     {grown:6.0f} MB")
            print(f"  the loaded tensors      {count * 3 * SIZE**2 / 1e6:6.0f} MB")
            print(f"  the photos, decoded     {count * 3 * pixels / 1e6:6.0f} MB")


if __name__ == "__main__":
    main()
