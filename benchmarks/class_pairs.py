"""The authors' figure of class pairs over the generations, and whether look-alikes come out.

Two classes of CIFAR-100 count as look-alikes if they share one of its own 20 superclasses.
"""

from collections import Counter

from scipy.stats import hypergeom
from timing import markdown

from augkit import Guide
from augkit.course.claims import record
from augkit.show.charts import pair_timeline
from augkit.show.style import Picture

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
RUN = "cifar100-confused"  # the one that is drawn


def look_alikes() -> str:
    rows = []
    for run in map(record, ("cifar100-evolve", RUN)):
        guide = Guide.from_dict(run["guide"])
        kinds = [SUPERCLASS[name.replace(" ", "_")] for name in guide.class_names]
        found = sum(kinds[a] == kinds[b] for a, b in guide.pairs)
        chance = hypergeom(ALL_PAIRS, LOOK_ALIKE_PAIRS, len(guide.pairs))
        uses = Counter(guide.class_names[label] for pair in guide.pairs for label in pair)
        row = [f"`{run['settings']['fitter']}`", f"{found} of {len(guide.pairs)}"]
        row += [f"{chance.mean():.1f}; p = {chance.sf(found - 1):.2g}", str(len(uses))]
        rows.append([*row, "{}, in {}".format(*uses.most_common(1)[0])])
    header = ["`--fitter` (one search each)", "Pairs within one superclass", "By chance"]
    return markdown([*header, "Classes in a pair", "The commonest"], rows)


def timeline(run: dict) -> Picture:
    history = [
        {"pairs": [(a, b) for a, b, first, last in run["pair_lives"] if first <= n <= last]}
        for n in range(len(run["best_fitness"]))
    ]
    return pair_timeline(history, run["guide"]["class_names"], most=36)
