from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
import torch

import augkit
from augkit import Settings
from augkit._run.evolution import breeder_of, fitness_of, train_f_t, unsearched_guide
from augkit._run.preparing import prepare
from augkit.fitness import PatchFitness
from augkit.genetic import (
    GeneticAlgorithm,
    RandomGuides,
    cross_masks,
    evolve_guide,
    guide_at,
    invert,
    transpose,
)

NAMES = list("abcdefghij")
MASK = ((1, 1), (0, 1))


def evolved_by(fitness, names, s):
    breeder = breeder_of(len(names), s)
    return evolve_guide(
        breeder, lambda people, _: map(fitness, people), names, s.population, s.generations
    )


def test_crossover_and_mutations_by_hand():
    assert cross_masks(((1, 1), (1, 1)), ((0, 0), (0, 0))) == ((1, 0), (1, 0))
    assert transpose(MASK) == ((1, 0), (1, 1)) and invert(MASK) == ((0, 0), (1, 0))
    ga, parent = GeneticAlgorithm(4, grid=2), {(0, 1): MASK}
    assert ga.mutate(parent, "transpose") == {(0, 1): transpose(MASK)}
    assert ga.mutate(parent, "invert") == {(0, 1): invert(MASK)}
    assert len({ga.mutate(parent, "redraw")[0, 1] for _ in range(200)}) == 16
    swapped = {gene for _ in range(100) for gene in ga.mutate(parent, "swap").items()}
    assert swapped == {(pair, MASK) for pair in [(0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]}
    assert parent == {(0, 1): MASK}
    mother, father = {(0, 1): MASK, (0, 2): MASK}, {(0, 1): invert(MASK), (2, 3): MASK}
    children = [ga.crossover(mother, father) for _ in range(20)]
    assert {child[0, 1] for child in children} == {((1, 0), (0, 0))}
    assert {tuple(child) for child in children} == {((0, 1), (0, 2)), ((0, 1), (2, 3))}


@pytest.mark.parametrize(("classes", "pairs"), [(2, 1), (3, 3), (10, 10), (1000, 1000)])
def test_as_many_active_pairs_as_classes_if_they_exist(classes, pairs):
    names = list(map(str, range(classes)))
    settings = Settings.of(population=6, generations=5, mutation=1)
    guide, _ = evolved_by(lambda one: 0.0, names, settings)
    assert len(guide.pairs) == pairs and all(a < b for a, b in guide.pairs)


def test_the_ga_finds_planted_pairs_and_masks_and_random_sampling_does_not():
    planted = unsearched_guide(NAMES, Settings.of(seed=99, active_pairs=4)).pairs

    def cells_right(one):
        found = [(one[pair], planted[pair]) for pair in one if pair in planted]
        return sum(int(np.equal(a, b).sum()) for a, b in found)

    def evolved(breeder):
        sizes = {"active_pairs": 4, "population": 500, "generations": 250}
        settings = Settings.of(breeder=breeder, **sizes)
        return evolved_by(cells_right, NAMES, settings)

    (guide, history), (sampled, _) = evolved("genetic"), evolved("random")
    assert set(guide.pairs) == set(planted) and cells_right(guide.pairs) >= 60
    assert cells_right(sampled.pairs) < 45
    assert guide_at(history[-1], NAMES) == guide


def test_the_best_is_kept():
    ga = GeneticAlgorithm(10, mutation_chance=1)
    population = ga.ask(20)
    ga.tell(population, [-abs(n - 7) for n in range(20)])
    assert ga.ask(20)[0] == population[7]


def test_fitness_is_the_frozen_patch_error_and_each_gene_is_scored_once(data, device):
    child = prepare(data, preset="smoke", child_epochs=20, flip=False, device=device).for_child()
    f_t, held_out = train_f_t(child), data.search_val
    weights = [w.clone() for w in f_t.state_dict().values()]
    fitness = fitness_of(f_t, held_out, data.class_names, child.settings.replace(fitter="harder"))
    population = RandomGuides(3).ask(5)
    scores = fitness(population)

    def afresh(pair, mask):
        first, second = (held_out.images[held_out.labels == c][:4] for c in pair)
        cells = torch.tensor(mask).bool()
        mixed = torch.where(cells.repeat_interleave(4, 0).repeat_interleave(4, 1), first, second)
        answers = f_t.both(mixed.to(device))[1].argmax(1).cpu()
        return (answers != torch.where(cells, *pair)).float().mean().item()

    expected = [fmean(afresh(*gene) for gene in one.items()) for one in population]
    assert scores == pytest.approx(expected, abs=0.011) and len(set(scores)) > 1
    assert all(map(torch.equal, weights, f_t.state_dict().values()))
    f_t.both = None  # known genes need no model
    assert fitness(population[::-1]) == scores[::-1]


def test_a_class_that_is_hard_with_any_partner_earns_no_fitness(data):
    class Reader(torch.nn.Module):
        """Knows a cell's class from its grey. It never knows 0, and muddles 1 and 2 together."""

        grid, head = 4, torch.nn.Linear(1, 1)

        def parameters(self):
            return self.head.parameters()

        def both(self, images):
            cells = images[:, 0].long()
            muddled = ((cells == 1).any((1, 2)) & (cells == 2).any((1, 2)))[:, None, None]
            named = torch.where(cells == 0, 1, torch.where(muddled & (cells == 1), 2, cells))
            return None, torch.eye(3)[named].permute(0, 3, 1, 2)

    labels = torch.arange(3)
    flat = type(data.val)(labels.byte().view(3, 1, 1, 1).expand(3, 1, 4, 4), labels)
    genes = [{pair: ((1, 1, 0, 0),) * 4} for pair in [(0, 2), (1, 2)]]
    scores = {
        x: PatchFitness(Reader(), flat, list("abc"), 2, x)(genes) for x in ("harder", "together")
    }
    assert scores == {"harder": [0.5, 0.5], "together": [0, 0.5]}
    lopsided = {(1, 2): ((1, 0, 0, 0),) * 4}
    confused = PatchFitness(Reader(), flat, list("abc"), 2, "confused")
    assert confused([*genes, lopsided]) == [0, 0.5, 0.25]  # 0 is taken for 1, not for its partner


def test_a_plain_function_is_a_fitness(data, tmp_path):
    def ones(guide):
        return sum(np.sum(mask) for mask in guide.pairs.values())

    sizes = {"population": 40, "generations": 30, "grid": 2, "flip": False}
    assert ones(augkit.evolve(data, tmp_path, preset="smoke", fitness=ones, **sizes).guide) == 12


def test_what_cannot_work_is_refused_before_any_training(data, tmp_path):
    out, other = tmp_path / "run", unsearched_guide(["top", "left", "bottom"], Settings.of())
    with pytest.raises(ValueError, match=r"other classes.*'left'.*'middle'"):
        augkit.train(data, out, mix=other)
    with pytest.raises(ValueError, match="17×17 grid is finer than the 16×16 px"):
        augkit.evolve(data, out, grid=17)
    with pytest.raises(ValueError, match="class 'middle' has no held-out image"):
        augkit.evolve(replace(data, val=data.val[data.val.labels != 1]), out)
    assert not out.exists()


def test_a_diverged_f_t_gives_no_guide(data, tmp_path):
    wild = {"child_lr": 1e6, "child_weight_decay": 1e6, "child_epochs": 4, "flip": False}
    with pytest.raises(ValueError, match="f_T diverged"):
        augkit.evolve(data, tmp_path, preset="smoke", **wild)
    assert not list(tmp_path.glob("guide.json")) + list(tmp_path.glob("report.html"))


def test_a_class_too_small_to_split_does_not_stop_an_evolution(arrays, tmp_path):
    labels = np.where(np.arange(96) < 2, 3, arrays["y_train"])
    assert augkit.evolve(
        (arrays["x_train"], labels), tmp_path, preset="smoke", flip=False
    ).guide.pairs
