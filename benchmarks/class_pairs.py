"""The authors' figure: which class pairs the genetic search holds, generation by generation.

    python benchmarks/class_pairs.py runs/NAME

NAME is a recorded `evolve` on CIFAR-100. Two classes count as look-alikes if they share one of the
dataset's own 20 superclasses. The counts join the record, and the figure goes to docs/images/.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from record import RECORDS, write
from scipy.stats import hypergeom

from augkit import Result
from augkit.files import read_json

SUPERCLASSES = """beaver dolphin otter seal whale, aquarium_fish flatfish ray shark trout,
orchid poppy rose sunflower tulip, bottle bowl can cup plate, apple mushroom orange pear
sweet_pepper, clock keyboard lamp telephone television, bed chair couch table wardrobe,
bee beetle butterfly caterpillar cockroach, bear leopard lion tiger wolf, bridge castle house road
skyscraper, cloud forest mountain plain sea, camel cattle chimpanzee elephant kangaroo,
fox porcupine possum raccoon skunk, crab lobster snail spider worm, baby boy girl man woman,
crocodile dinosaur lizard snake turtle, hamster mouse rabbit shrew squirrel, maple_tree oak_tree
palm_tree pine_tree willow_tree, bicycle bus motorcycle pickup_truck train, lawn_mower rocket
streetcar tank tractor"""
SUPERCLASS = {name: n for n, group in enumerate(SUPERCLASSES.split(",")) for name in group.split()}
ALL_PAIRS, LOOK_ALIKE_PAIRS = 4950, 200
BLUE, ORANGE = "#0072B2", "#D55E00"


def look_alike(pair: tuple[str, str]) -> bool:
    return SUPERCLASS[pair[0]] == SUPERCLASS[pair[1]]


def draw(generations: list[set], chance: float) -> Figure:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    early, last = sorted(generations[0] - generations[-1]), sorted(generations[-1])
    shown = early[:: max(1, len(early) // 10)][:10] + last[:: max(1, len(last) // 25)]
    shown.sort(key=lambda pair: np.mean([n for n, g in enumerate(generations) if pair in g]))
    for row, pair in enumerate(shown):
        held = [(n, 1) for n, generation in enumerate(generations) if pair in generation]
        left.broken_barh(held, (row - 0.35, 0.7), color=ORANGE if look_alike(pair) else BLUE)
    left.set_yticks(range(len(shown)), [", ".join(pair) for pair in shown], fontsize=8)
    left.set(xlabel="Generation", ylim=(len(shown), -1))
    left.set_title("A sample of the best guide's first and last pairs\n(orange: look-alikes)")
    right.plot([sum(map(look_alike, pairs)) for pairs in generations], ORANGE, label="best guide")
    right.axhline(chance, color="grey", linestyle="--", label="chance")
    right.set(xlabel="Generation", ylabel=f"Look-alike pairs, of {len(last)}", ylim=(0, None))
    right.legend()
    return figure


def main(run: Path) -> None:
    result = Result(run)
    names = [name.replace(" ", "_") for name in result["class_names"]]
    generations = [{(names[a], names[b]) for a, b in line["pairs"]} for line in result.history]
    by_chance = hypergeom(ALL_PAIRS, LOOK_ALIKE_PAIRS, len(generations[-1]))
    found = sum(map(look_alike, generations[-1]))
    counts = {"found": found, "chance": by_chance.mean(), "p": by_chance.sf(found - 1)}
    write(run.name, read_json(RECORDS / f"{run.name}.json") | {"look_alikes": counts})
    draw(generations, by_chance.mean()).savefig(RECORDS.parents[1] / "docs/images/class-pairs.png")
    print(counts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
