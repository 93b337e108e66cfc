"""Steps 2 and 3: a random population of class pairs with masks, and how it evolves."""

import random
from functools import lru_cache

from augkit.patchmix.guide import Mask, Pair
from augkit.seeding import seed_for
from augkit.settings import Settings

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


class RandomGuides:
    """Step 2, and the control: individuals drawn at random, with nothing learned."""

    def __init__(self, num_classes: int, settings: Settings) -> None:
        self.num_classes, self.settings = num_classes, settings
        self.possible_pairs = num_classes * (num_classes - 1) // 2
        self.active_pairs = min(settings.active_pairs or num_classes, self.possible_pairs)
        self.rng = random.Random(seed_for(settings.seed, "population"))

    def random_mask(self) -> Mask:
        coin, p, cells = self.rng.random, self.settings.cell_probability, range(self.settings.grid)
        return shared(tuple(tuple(int(coin() < p) for _ in cells) for _ in cells))

    def inactive_pair(self, individual: Individual) -> Pair:
        while True:
            a, b = self.rng.randrange(self.num_classes), self.rng.randrange(self.num_classes)
            if a != b and (pair := (min(a, b), max(a, b))) not in individual:
                return pair

    def random_individual(self) -> Individual:
        individual: Individual = {}
        while len(individual) < self.active_pairs:
            individual[self.inactive_pair(individual)] = self.random_mask()
        return individual

    def ask(self, count: int) -> list[Individual]:
        return [self.random_individual() for _ in range(count)]

    def tell(self, population: list[Individual], fitness: list[float]) -> None:
        pass


class GeneticAlgorithm(RandomGuides):
    """Step 3. Each generation is the best of the last one, and children of its fitter members."""

    def __init__(self, num_classes: int, settings: Settings) -> None:
        super().__init__(num_classes, settings)
        self.ranked: list[Individual] = []  # the last generation, fittest first

    def ask(self, count: int) -> list[Individual]:
        if not self.ranked:
            return super().ask(count)
        kept = self.ranked[: self.settings.elite]
        return kept + [self.child() for _ in range(count - len(kept))]

    def tell(self, population: list[Individual], fitness: list[float]) -> None:
        order = sorted(range(len(population)), key=lambda i: -fitness[i])
        self.ranked = [population[i] for i in order]

    def child(self) -> Individual:
        child = self.select()
        if self.rng.random() < self.settings.crossover:
            child = self.crossover(child, self.select())
        if self.rng.random() < self.settings.mutation:
            child = self.mutate(child, self.rng.choice(self.settings.mutations))
        return child

    def select(self) -> Individual:
        """A tournament: the fittest of a few that are drawn at random."""
        ranks = [self.rng.randrange(len(self.ranked)) for _ in range(self.settings.tournament)]
        return self.ranked[min(ranks)]

    def crossover(self, mother: Individual, father: Individual) -> Individual:
        """A pair that both parents hold gets half of each one's mask. The others pass whole."""
        child, others = {}, [gene for gene in father.items() if gene[0] not in mother]
        for pair, mask in mother.items():
            if pair in father:
                child[pair] = (
                    mask if mask is father[pair] else shared(cross_masks(mask, father[pair]))
                )
            else:
                others.append((pair, mask))
        return child | dict(self.rng.sample(others, len(mother) - len(child)))

    def mutate(self, parent: Individual, mutation: str) -> Individual:
        """Change one active pair: its mask, or which pair it is."""
        child, pair = dict(parent), self.rng.choice(list(parent))
        if mutation == "transpose":
            child[pair] = shared(transpose(child[pair]))
        elif mutation == "invert":
            child[pair] = shared(invert(child[pair]))
        elif mutation == "redraw":
            child[pair] = self.random_mask()
        elif mutation != "swap":
            raise ValueError(f"unknown mutation {mutation!r}")
        elif len(child) < self.possible_pairs:  # with two classes there is no other pair
            child[self.inactive_pair(parent)] = child.pop(pair)
        return child
