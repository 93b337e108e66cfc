"""Steps 2 to 4: a random population of class pairs with masks, and how it evolves."""

import random
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

from augkit.guide import Guide, Mask, Pair
from augkit.searching import Line, Round, Score, Searcher, Watch, for_json, run_search
from augkit.seeding import one_thread, seed_for

# Only active pairs are held, so 1,000 classes need 1,000 masks and not all 499,500.
Individual = dict[Pair, Mask]


def transpose(mask: Mask) -> Mask:
    return tuple(zip(*mask, strict=True))


def invert(mask: Mask) -> Mask:
    return tuple(tuple(1 - cell for cell in row) for row in mask)


def cross_masks(left: Mask, right: Mask) -> Mask:
    """The left half of one mask beside the right half of the other."""
    half = len(left) // 2
    return tuple(a[:half] + b[half:] for a, b in zip(left, right, strict=True))


@lru_cache(maxsize=2**16)
def shared(mask: Mask) -> Mask:
    """Equal masks are one object, which keeps a large population small."""
    return mask


@dataclass(eq=False)
class RandomGuides:
    """Step 2, and the control: individuals drawn at random, with nothing learned."""

    num_classes: int
    grid: int = 4
    active_pairs: int | None = None  # unset, as many as there are classes
    cell_probability: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        self.possible_pairs = self.num_classes * (self.num_classes - 1) // 2
        self.genes = min(self.active_pairs or self.num_classes, self.possible_pairs)
        self.rng = random.Random(seed_for(self.seed, "population"))

    def random_mask(self) -> Mask:
        coin, p, cells = self.rng.random, self.cell_probability, range(self.grid)
        return shared(tuple(tuple(int(coin() < p) for _ in cells) for _ in cells))

    def inactive_pair(self, individual: Individual) -> Pair:
        while True:
            a, b = self.rng.randrange(self.num_classes), self.rng.randrange(self.num_classes)
            if a != b and (pair := (min(a, b), max(a, b))) not in individual:
                return pair

    def random_individual(self) -> Individual:
        individual: Individual = {}
        while len(individual) < self.genes:
            individual[self.inactive_pair(individual)] = self.random_mask()
        return individual

    def ask(self, count: int) -> list[Individual]:
        return [self.random_individual() for _ in range(count)]

    def tell(self, population: list[Individual], fitness: list[float]) -> None:
        pass


@dataclass(eq=False)
class GeneticAlgorithm(RandomGuides):
    """Step 3. Each generation is the best of the last one, and offspring of its fitter members."""

    tournament: int = 3
    crossover_chance: float = 0.5
    mutation_chance: float = 0.3
    mutations: tuple[str, ...] = ("transpose", "invert", "redraw", "swap")
    elite: int = 1
    ranked: list[Individual] = field(default_factory=list)  # the last generation, fittest first

    def ask(self, count: int) -> list[Individual]:
        if not self.ranked:
            return super().ask(count)
        kept = self.ranked[: self.elite]
        return kept + [self.offspring() for _ in range(count - len(kept))]

    def tell(self, population: list[Individual], fitness: list[float]) -> None:
        order = sorted(range(len(population)), key=lambda i: -fitness[i])
        self.ranked = [population[i] for i in order]

    def offspring(self) -> Individual:
        young = self.select()
        if self.rng.random() < self.crossover_chance:
            young = self.crossover(young, self.select())
        if self.rng.random() < self.mutation_chance:
            young = self.mutate(young, self.rng.choice(self.mutations))
        return young

    def select(self) -> Individual:
        """A tournament: the fittest of a few that are drawn at random."""
        ranks = [self.rng.randrange(len(self.ranked)) for _ in range(self.tournament)]
        return self.ranked[min(ranks)]

    def crossover(self, mother: Individual, father: Individual) -> Individual:
        """A pair that both parents hold gets half of each one's mask. The others pass whole."""
        young, others = {}, [gene for gene in father.items() if gene[0] not in mother]
        for pair, mask in mother.items():
            if pair in father:
                young[pair] = (
                    mask if mask is father[pair] else shared(cross_masks(mask, father[pair]))
                )
            else:
                others.append((pair, mask))
        return young | dict(self.rng.sample(others, len(mother) - len(young)))

    def mutate(self, parent: Individual, mutation: str) -> Individual:
        """Change one active pair: its mask, or which pair it is."""
        young, pair = dict(parent), self.rng.choice(list(parent))
        if mutation == "transpose":
            young[pair] = shared(transpose(young[pair]))
        elif mutation == "invert":
            young[pair] = shared(invert(young[pair]))
        elif mutation == "redraw":
            young[pair] = self.random_mask()
        elif mutation != "swap":
            raise ValueError(f"unknown mutation {mutation!r}")
        elif len(young) < self.possible_pairs:  # with two classes there is no other pair
            young[self.inactive_pair(parent)] = young.pop(pair)
        return young


def evolve_guide(
    breeder: Searcher,
    score: Score,
    class_names: list[str],
    population: int,
    generations: int,
    watch: Watch | None = None,
) -> tuple[Guide, list[Line]]:
    """Steps 2 to 4: the fittest individual as a guide, and one line for each generation."""
    best: tuple[float, Individual] = (float("-inf"), {})

    def record(generation: Round) -> list[Line]:
        nonlocal best
        scores = generation.scores
        top = max(range(len(scores)), key=scores.__getitem__)
        best = max(best, (scores[top], generation.candidates[top]), key=lambda one: one[0])
        return [line_of(generation.number, scores, *best) | generation.log]

    with one_thread():
        history = run_search(breeder, score, [population] * generations, record, watch)
    if not best[1]:
        raise ValueError("no individual got a finite fitness")
    return guide_at(history[-1], class_names), history


def line_of(generation: int, scores: list[float], fitness: float, best: Individual) -> Line:
    pairs = sorted(best.items())
    return {
        "generation": generation,
        "best": for_json(fitness),
        "mean": for_json(fmean(scores)),
        "pairs": [list(pair) for pair, _ in pairs],
        "masks": [" ".join("".join(map(str, row)) for row in mask) for _, mask in pairs],
    }


def guide_at(line: Line, class_names: list[str]) -> Guide:
    """The best guide as of one line of the history."""
    masks = [tuple(tuple(map(int, row)) for row in mask.split()) for mask in line["masks"]]
    return Guide(
        len(masks[0]), class_names, dict(zip(map(tuple, line["pairs"]), masks, strict=True))
    )
