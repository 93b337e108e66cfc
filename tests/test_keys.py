import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from augkit import Policy
from augkit._data import Split
from augkit._util.keys import key_of

SCRIPT = """
import functools, logging, re
from dataclasses import dataclass
from pathlib import Path
import numpy as np, torch, augkit

WEIGHTS = {{"ops": {{"Rotate", "Invert"}}, "by": np.array([{array}])}}

@functools.cache
def helper():
    return {helper}

@dataclass
class Reward:
    net: torch.nn.Module
    others: tuple = (re.compile("a"), Path("b"), logging.getLogger("c"), torch.Generator())
    scale = {attribute}

    @property
    def bonus(self):
        return {bonus}

    def __call__(self, policy):
        return helper() * WEIGHTS["by"]

torch.manual_seed({seed})
reward = Reward(torch.nn.Linear(2, 2))
"""
USUAL = dict.fromkeys(["array", "helper", "attribute", "bonus", "seed"], 1)


def defined(**changes):
    exec(SCRIPT.format(**USUAL | changes), names := {"__name__": "__main__"})
    return names["reward"]


@pytest.mark.parametrize("name", USUAL)
def test_anything_that_a_reward_reads_changes_its_key(name):
    assert key_of(defined()) == key_of(defined()) != key_of(defined(**{name: 2}))


def test_another_process_finds_the_same_key():
    script = SCRIPT.format(**USUAL) + "from augkit._util.keys import key_of; print(key_of(reward))"
    keys = {subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)}
    assert len(keys) == 1


def test_values_that_print_alike_differ():
    zeros, labels = torch.zeros(9, 1, 40, 40).byte(), torch.zeros(9).long()
    touched = zeros.clone()
    touched[4, 0, 20, 20] = 1
    values = [Split(zeros, labels), Split(touched, labels), zeros, zeros.numpy(), zeros.float()]
    values += [
        1,
        1.0,
        "1",
        [1],
        (1,),
        partial(max, 1),
        partial(max, 2),
        partial(min, 1),
        np.abs,
        np.exp,
    ]
    values += [Policy.published("svhn"), Policy.published("cifar10"), {1: 2, 3: 4}, {3: 4, 1: 2}]
    assert len(set(map(key_of, values))) == len(values)
    assert list(map(key_of, values)) == list(map(key_of, values))


def test_what_cannot_be_looked_into_equals_nothing():
    held = [threading.Lock()]
    assert key_of(held) != key_of(held)


def test_a_careful_key_never_trusts_code_that_reads_files():
    def from_file(policy):
        return Path("weight").read_text()

    assert key_of(from_file) == key_of(from_file)
    assert key_of(from_file, careful=True) != key_of(from_file, careful=True)
    assert key_of(defined(), careful=True) == key_of(defined(), careful=True)
