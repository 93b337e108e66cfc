"""`signs-drawn`: road signs that are drawn from a seed, to teach with. They prove nothing.

The training images are taken in easy conditions and the others in all, so we know what a good
policy has to do. A mirror turns left into right, and only colour tells the two lights apart.
"""

import random
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

DRAWN = "signs-drawn"
CLASSES = ["limit 30", "limit 50", "limit 80", "turn left", "turn right", "bend left"]
CLASSES += ["bend right", "give way", "stop", "no entry", "red light", "green light"]
COUNTS = {"train": 30, "val": 100, "test": 100}  # of each class
RED, BLUE, WHITE, BLACK = (200, 35, 40), (25, 80, 185), (235, 235, 230), (25, 25, 30)
SIDE, CANVAS = 32, 64  # drawn large and then shrunk, so that edges are soft


@cache
def face(name: str) -> Image.Image:
    """A clean sign on a clear ground, 128 px wide."""
    if name.endswith("right"):
        return ImageOps.mirror(face(name.replace("right", "left")))
    pen = ImageDraw.Draw(image := Image.new("RGBA", (128, 128)))
    if name.startswith("limit"):
        pen.circle((64, 64), 62, WHITE, RED, 15)
        pen.text((64, 64), name[-2:], BLACK, ImageFont.load_default(58), "mm", stroke_width=2)
    elif name == "turn left":
        pen.circle((64, 64), 62, BLUE)
        pen.line([(80, 108), (80, 54), (48, 54)], WHITE, 17, "curve")
        pen.polygon([(20, 54), (52, 30), (52, 78)], WHITE)
    elif name == "bend left":
        pen.polygon([(64, 4), (127, 118), (1, 118)], WHITE, RED, 13)
        pen.line([(74, 100), (74, 76), (50, 62)], BLACK, 11, "curve")
    elif name == "give way":
        pen.polygon([(64, 124), (127, 10), (1, 10)], WHITE, RED, 13)
    elif name == "stop":
        pen.regular_polygon((64, 64, 64), 8, fill=RED, outline=WHITE, width=4)
        pen.text((64, 64), "STOP", WHITE, ImageFont.load_default(40), "mm", stroke_width=1)
    elif name == "no entry":
        pen.circle((64, 64), 62, RED, WHITE, 3)
        pen.rectangle((18, 52, 110, 76), WHITE)
    else:
        pen.rounded_rectangle((12, 12, 116, 116), 16, BLACK, WHITE, 4)
        pen.circle((64, 64), 30, RED if name == "red light" else (30, 150, 70))
    return image


def clutter(image: Image.Image, rng: random.Random, count: int, reach: tuple[int, int]) -> None:
    """Blotches in the dull colours of walls, leaves and sky."""
    pen = ImageDraw.Draw(image)
    for _ in range(count):
        grey, (x, y) = rng.randint(40, 215), (rng.uniform(*reach) for _ in "xy")
        w, h = (rng.uniform(6, 15) for _ in "wh")
        colour = tuple(grey + rng.randint(-35, 35) for _ in "rgb")
        rng.choice([pen.rectangle, pen.ellipse])((x - w, y - h, x + w, y + h), colour)


def draw_sign(
    name: str, seed: Any, light: float = 1, tilt: float = 0, blur: float = 0, hidden: bool = False
) -> np.ndarray:
    """One 32,32,3 image. `light` scales its values, `tilt` is in degrees and `blur` in pixels."""
    rng = random.Random(f"{name} {seed}")
    image = Image.new("RGB", (CANVAS, CANVAS), tuple(rng.randint(90, 170) for _ in "rgb"))
    clutter(image, rng, 14, (0, CANVAS))
    side = rng.randint(44, 56)
    sign = face(name).resize((side, side), Image.Resampling.BILINEAR)
    sign = sign.rotate(tilt + rng.uniform(-3, 3), Image.Resampling.BILINEAR, expand=True)
    x, y = ((CANVAS - sign.width) // 2 + rng.randint(-3, 3) for _ in "xy")
    image.paste(sign, (x, y), sign)
    noise, exposure = np.random.default_rng(rng.getrandbits(32)), rng.uniform(0.9, 1.1)
    clutter(image, rng, 3 * hidden, (18, CANVAS - 18))
    image = image.filter(ImageFilter.GaussianBlur(2 * blur)).reduce(CANVAS // SIDE)
    pixels = np.asarray(image) * light * exposure + noise.normal(0, 2, (SIDE, SIDE, 3))
    return pixels.clip(0, 255).astype(np.uint8)


def drawn_signs(
    seed: int = 0, light: float = 1, tilt: float = 1, blur: float = 1, hidden: float = 0.05
) -> dict[str, np.ndarray]:
    """Arrays for `load_dataset`. Each knob, from 0 to 1, makes the held-out images harder."""
    arrays = {"class_names": np.array(CLASSES)}
    for split, count in COUNTS.items():
        rng, images = random.Random(f"{split} {seed}"), []
        labels = np.arange(count * len(CLASSES)) % len(CLASSES)
        for n, label in enumerate(labels):
            hard: dict[str, Any] = {
                "light": 0.2 ** (light * rng.random()),
                "tilt": 55 * tilt * rng.uniform(-1, 1),
                "blur": 0.65 * blur * rng.random(),
                "hidden": rng.random() < hidden,
            }
            conditions = {} if split == "train" else hard
            images.append(draw_sign(CLASSES[label], (split, seed, n), **conditions))
        arrays |= {f"x_{split}": np.stack(images), f"y_{split}": labels}
    return arrays
