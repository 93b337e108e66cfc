"""Draw, then apply: everything random about a batch is settled here, before a pixel is touched."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from augkit._kernels import steps
from augkit._kernels.jit import jit_borrowing
from augkit._kernels.steps import BOX, COLUMNS, FILL, KERNEL, NOISE, PAIR, SKIP, WARP
from augkit.levels import count_levels
from augkit.ops import OPS
from augkit.warps import ONE

MAX_CACHED_SIZES = 256


Step = tuple[str, float, int]  # an op, its probability and its level


class Plan(NamedTuple):
    steps: np.ndarray  # int32 N,S,8: for each image, its S steps in order (see steps.py)
    functions: Sequence[tuple[str, Callable, float]] = ()  # name, function, strength


def crop_padding(crop: float, height: int, width: int) -> tuple[int, int]:
    return round(crop * height), round(crop * width)


def cutout_side(cutout: float, height: int, width: int) -> int:
    return round(cutout * min(height, width))


class Planner:
    """Draws plans: crop and flip as one warp, then a random sub-policy's steps, then Cutout.

    Every step that can come up is a row of a table, built once for each image size. The menu says,
    for each sub-policy and step, how likely it is and which run of rows it picks from.
    """

    def __init__(
        self,
        sub_policies: Sequence[Sequence[Step]],
        scale: str,
        crop: float,
        flip: bool,
        cutout: float,
        fill: int,
    ) -> None:
        self.scale, self.crop, self.flip, self.cutout, self.fill = scale, crop, flip, cutout, fill
        self.ops = list(dict.fromkeys(op for sub in sub_policies for op, _, _ in sub))
        # Held here, so that they reach a spawned worker in which nobody has registered them.
        self.functions = [
            (name, OPS[name].function, level / (count_levels(scale) - 1))
            for name in self.ops
            if OPS[name].own
            for level in range(count_levels(scale))
        ]
        self.menu = self._menu(sub_policies)
        self.moves = bool(crop or flip)
        self.places = bool(cutout) or bool({"Cutout", "SamplePairing", "Noise"} & {*self.ops})
        self._tables: dict[tuple[int, int], tuple[np.ndarray, int, int]] = {}

    def draw(self, count: int, height: int, width: int, generator: torch.Generator | None) -> Plan:
        table, pad_y, pad_x = self._tables.get((height, width)) or self._table(height, width)
        depth = self.menu.shape[1]
        dice = _roll(count, 1 + 3 * self.moves + depth * (3 if self.places else 1), generator)
        plan = np.empty((count, self.moves + depth, COLUMNS), np.int32)
        _draw(plan, dice, self.menu, table, height, width, pad_y, pad_x, self.flip)
        return Plan(plan, self.functions)

    def _menu(self, sub_policies: Sequence[Sequence[Step]]) -> np.ndarray:
        """(probability, first row, number of rows) for each sub-policy and step."""
        starts, total = {}, 0
        for name in self.ops:
            starts[name] = total
            total += len(self._rows(name, 1, 1))

        def entry(op: str, probability: float, level: int) -> tuple:
            return probability, starts[op] + 2 * level, 2  # one row for each sign

        depth = max(map(len, sub_policies))
        last = [(1, total, 1)] if self.cutout else []
        menu = [
            [entry(*step) for step in sub] + [(0, 0, 0)] * (depth - len(sub)) + last
            for sub in sub_policies
        ]
        return np.array(menu, np.float64).reshape(len(menu), depth + len(last), 3)

    def _rows(self, name: str, height: int, width: int) -> np.ndarray:
        own = [steps.row(steps.USER, i) for i, f in enumerate(self.functions) if f[0] == name]
        if own:
            return np.array(own, np.int32).repeat(2, axis=0)
        return steps.rows(name, self.scale, height, width)

    def _table(self, height: int, width: int) -> tuple[np.ndarray, int, int]:
        cutout = np.array([steps.box(cutout_side(self.cutout, height, width))], np.int32)
        table = np.concatenate([self._rows(name, height, width) for name in self.ops] + [cutout])
        table[:, FILL] = self.fill
        if len(self._tables) >= MAX_CACHED_SIZES:
            self._tables.clear()
        entry = self._tables[height, width] = (table, *crop_padding(self.crop, height, width))
        return entry


def _roll(count: int, each: int, generator: torch.Generator | None) -> np.ndarray:
    if count != 1:
        return torch.rand(
            count, each, generator=generator, dtype=torch.float32, device="cpu"
        ).numpy()
    tensor, array = _lone_dice(each, threading.get_ident())
    tensor.uniform_(generator=generator)  # the numbers that torch.rand would give
    return array


@lru_cache(maxsize=256)
def _lone_dice(each: int, thread: int) -> tuple[torch.Tensor, np.ndarray]:
    """Making a tensor costs more than augmenting one small image, so each thread reuses one."""
    array = np.empty((1, each), np.float32)
    with torch.inference_mode(False):
        return torch.from_numpy(array), array


@jit_borrowing
def _draw(
    plan: np.ndarray,
    dice: np.ndarray,
    menu: np.ndarray,
    table: np.ndarray,
    height: int,
    width: int,
    pad_y: int,
    pad_x: int,
    flip: bool,
) -> None:
    """Fill `plan`. Each image has its own row of `dice`, uniform numbers in [0, 1)."""
    count, depth = len(plan), menu.shape[1]
    moves = plan.shape[1] - depth
    for image in range(count):
        die = dice[image]
        sub_policy = menu[_pick(die[0], len(menu))]
        if moves:
            down = _pick(die[1], 2 * pad_y + 1) - pad_y
            right = _pick(die[2], 2 * pad_x + 1) - pad_x
            mirror = flip and die[3] < 0.5
            _crop_and_flip(plan[image, 0], down, right, mirror, width, table[0, FILL])
        coins = die[1 + 3 * moves :]
        places = coins[depth:]
        for i in range(depth):
            step = plan[image, moves + i]
            probability, first, rows = sub_policy[i, 0], sub_policy[i, 1], sub_policy[i, 2]
            if coins[i] >= probability:
                for column in range(COLUMNS):
                    step[column] = SKIP
                continue
            # A coin that fell below the probability is still uniform there, so it picks the row.
            chosen = int(first) + _pick(coins[i] / probability, rows)
            for column in range(COLUMNS):
                step[column] = table[chosen, column]
            if step[KERNEL] == BOX:
                y, x = _pick(places[2 * i], height), _pick(places[2 * i + 1], width)
                step[1], step[2] = max(step[1] + y, 0), max(step[2] + x, 0)
                step[3], step[4] = min(step[3] + y, height), min(step[4] + x, width)
            elif step[KERNEL] == PAIR:  # anyone but itself
                step[2] = (image + 1 + _pick(places[2 * i], count - 1)) % count
            elif step[KERNEL] == NOISE:
                step[2] = _pick(places[2 * i], 2**24)


@jit_borrowing
def _pick(uniform: float, options: int) -> int:
    return int(np.float64(uniform) * options)


@jit_borrowing
def _crop_and_flip(
    step: np.ndarray, down: int, right: int, mirror: bool, width: int, fill: int
) -> None:
    """Padding and then cropping is a shift, so one warp does the crop and the flip."""
    across, left = (-1, right + width - 1) if mirror else (1, right)
    step[KERNEL], step[FILL] = WARP, fill
    step[1], step[2], step[3] = across * ONE, 0, left * ONE
    step[4], step[5], step[6] = 0, ONE, down * ONE
