"""What each exercise has to do. A check draws fresh inputs, and its hints give no answer away."""

import math
import random
from collections.abc import Callable
from copy import deepcopy
from statistics import fmean
from typing import Any
from unittest.mock import Mock

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit.controller import Controller, RandomSearch, Space
from augkit.course import solutions
from augkit.genetic import GeneticAlgorithm

UNTOUCHED = "Leave the images that you were given as they are."


class NotYet(Exception):
    """Its text is a hint."""


def need(condition: Any, hint: str) -> None:
    if not condition:
        raise NotYet(hint)


def close(ours: Any, theirs: Any, within: float = 1e-4) -> bool:
    need(ours is not None, "The function returns nothing.")
    a, b = (torch.as_tensor(x).detach().double() for x in (ours, theirs))
    return a.shape == b.shape and torch.allclose(a, b, atol=within)


def noise(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def same_weights(ours: nn.Module, theirs: nn.Module) -> bool:
    return all(map(close, ours.parameters(), theirs.parameters()))


def brighten(answer: Callable) -> None:
    images, factors = noise(4, 3, 4, 4), torch.rand(4) + torch.tensor([0, 0, 1, 1.5])
    wanted, given = solutions.brighten(images, factors), images.clone()
    found = answer(given, factors)
    need(torch.equal(given, images), UNTOUCHED)
    need(getattr(found, "dtype", None) == torch.uint8, "Return a tensor of type torch.uint8.")
    need(close(found[:2], wanted[:2], 1), "Each image has its own factor, and bytes reach 255.")
    need(close(found, wanted, 1), "Bright pixels are wrong. What is the most that a byte holds?")


def train_loop(answer: Callable) -> None:
    images, labels, steps = torch.randn(200, 6), torch.randint(3, (200,)), random.randint(5, 9)
    ours, augment, seen = nn.Linear(6, 3), Mock(side_effect=torch.neg), []
    theirs, after = deepcopy(ours), Mock(side_effect=lambda _: seen.append(deepcopy(ours)))
    answer(ours, torch.optim.SGD(ours.parameters(), 0.5), images, labels, augment, steps, after)
    batches = [call.args[0] for call in augment.call_args_list]
    need(len(batches) == steps, "Augment one batch in each step, so that each draw is new.")
    need(all(len(batch) == 48 for batch in batches), "A batch holds 48 images.")
    need(not close(batches[0], batches[1]), "Every step gets the same images.")
    told = [call.args[0] for call in after.call_args_list]
    need(told == list(range(1, steps + 1)), "Call after(1) after the first step, and so on.")
    need(not same_weights(ours, theirs), "The weights never move.")
    need(same_weights(ours, seen[-1]), "Call `after` once the step is done.")
    drawn = torch.cdist(torch.cat(batches), images).argmin(1)
    need(drawn.max() >= 100, "Draw from all the images.")
    optimizer = torch.optim.SGD(theirs.parameters(), 0.5)
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(theirs(-batch), labels[torch.cdist(batch, images).argmin(1)]).backward()
        optimizer.step()
    need(
        same_weights(ours, theirs),
        "The weights move wrongly. Does the model get the augmented images, with their own labels? "
        "Is the last step's gradient cleared?",
    )


def apply_policy(answer: Callable) -> None:
    def shares(*sub_policies: list) -> Tensor:
        """How often a pixel of 100 turns into each value."""
        images = torch.full((2000, 1, 2, 2), 100, dtype=torch.uint8)
        found = answer(images, list(sub_policies))
        need(getattr(found, "shape", None) == images.shape, "Return a batch like the one you got.")
        need((images == 100).all(), UNTOUCHED)
        return found[:, 0, 0, 0].long().bincount(minlength=256) / len(images)

    def near(share: Tensor, chance: float) -> bool:
        return abs(share.item() - chance) < 0.06  # over five standard errors

    p, invert, never = random.choice([0.2, 0.3, 0.7, 0.8]), ("Invert", 1.0, 0), ("Invert", 0.0, 0)
    need(shares([never, invert])[155] == 1, "Each op acts with its own probability, even 0 or 1.")
    need(near(shares([invert], [never])[155], 0.5), "Each image draws one sub-policy for itself.")
    need(
        near(shares([("Invert", p, 0)])[155], p),
        "An op acts with the chance p, by each image's own coin.",
    )
    twice = shares([("Invert", 0.5, 0)] * 2)[155]
    need(near(twice, 0.5), "Each op gets its own coin, and works on what the last op left.")
    need(near(shares([("Brightness", 1.0, 5)])[150], 0.5), "Pass on the level, and a random sign.")
    need(near(shares([("Brightness", 1.0, 5), invert])[105], 0.5), "Keep the ops in their order.")
    need(near(shares([("Brightness", 1.0, 5)] * 2)[75], 0.5), "Each op draws its own sign.")


def balanced_accuracy(answer: Callable) -> None:
    for classes, hint in [
        ([0] * 30 + [1] * 7 + [2] * 3, "Each true class counts the same. Return a share of 1."),
        ([0] * 9 + [3] * 31, "A class with no image among the labels has no recall."),
    ]:
        labels = torch.tensor(classes)
        named = torch.where(torch.rand(40) < 0.5, labels, torch.randint(3, (40,)))
        need(close(answer(named, labels), solutions.balanced_accuracy(named, labels)), hint)


def updated(update: Callable, seed: int, sign: int, *how: float) -> nn.Module:
    """A controller after two updates. Its steps have one length, so a sum does as a mean does."""
    generator = torch.Generator().manual_seed(seed)
    controller = Controller(Space(), generator, units=8)
    optimizer = torch.optim.SGD(controller.parameters())

    def set_rate(*_: Any) -> None:
        gradients = [w.grad for w in controller.parameters() if w.grad is not None]
        optimizer.param_groups[0]["lr"] = 0.5 / (float(nn.utils.get_total_norm(gradients)) or 1)

    optimizer.register_step_pre_hook(set_rate)
    choices = controller.sample(6, generator)
    for advantages in torch.randn(2, 6, generator=generator, dtype=torch.float64):
        update(controller, optimizer, choices, sign * advantages, *how)
    return controller


def same_update(answer: Callable, solution: Callable, *how: float, sign: int = 1) -> bool:
    seed = random.getrandbits(32)
    return same_weights(updated(answer, seed, 1, *how), updated(solution, seed, sign, *how))


def reinforce_update(answer: Callable) -> None:
    solution = solutions.reinforce_update
    need(not same_update(answer, solution, sign=-1), "Good choices get rarer. Mind the sign.")
    need(
        same_update(answer, solution),
        "Does each policy's advantage weigh its own row of log-probabilities? "
        "Is the old gradient cleared before the one step?",
    )


def ppo_update(answer: Callable) -> None:
    for how, hint in [
        (
            (1, 0.2, 0),
            "One pass should equal REINFORCE. Is log_p_old detached, and the gradient cleared?",
        ),
        ((4, 1e6, 0), "Each pass needs new log-probabilities, over those from before the first."),
        ((4, 0.02, 0), "Without the clip it is right. Take the lower of the two terms."),
        ((4, 0.02, 0.5), "Only the entropy bonus is wrong. Both terms are means, and are added."),
    ]:
        need(same_update(answer, solutions.ppo_update, *how), hint)


def search_loop(answer: Callable) -> None:
    rounds, size, events = random.randint(3, 5), random.randint(2, 4), Mock()
    lines: list[dict] = []
    events.ask.side_effect = RandomSearch(Space(), random.getrandbits(32)).ask

    def score(policies: list, number: int) -> list[float]:
        lines.extend({"round": number, "policy": p, "reward": random.random()} for p in policies)
        return [line["reward"] for line in lines[-len(policies) :]]

    history = answer(events, score, rounds, size, events.watch)
    learning = [name for name, *_ in events.mock_calls if name != "watch"]
    need(learning == ["ask", "tell"] * rounds, "Each round asks once, and then tells once.")
    numbers = [n for n in range(rounds) for _ in range(size)]
    need([x["round"] for x in lines] == numbers, "Score each round once, counting rounds from 0.")
    calls = [(*call.args, *call.kwargs.values()) for call in events.tell.call_args_list]
    told = [pair for call in calls for pair in zip(*call, strict=True)]
    need(told == [(x["policy"], x["reward"]) for x in lines], "Tell each policy its own reward.")
    need(events.watch.call_count == rounds, "Call watch once in each round.")
    need(len(history or []) == len(lines), "Return one dict for each policy of every round.")
    need(list(history) == lines, "Each dict has the three keys, and rounds count from 0.")
    need(list(events.watch.call_args.args[0]) == lines, "Show watch the whole history so far.")


def best_of(answer: Callable) -> None:
    policies = RandomSearch(Space(), random.getrandbits(32)).ask(9)
    lines: list[dict] = [{"policy": policy, "reward": -random.random()} for policy in policies]
    wanted = solutions.best_of(lines, 4)
    for again, hint in [
        (lambda reward: -9, "Return policies, ranked by their highest rewards."),
        (lambda reward: reward - 1e-9, "Return `count` policies, of which no two are equal."),
    ]:
        repeats = [deepcopy(line) | {"reward": again(line["reward"])} for line in lines]
        need(list(answer(lines + repeats, 4) or []) == wanted, hint)


def patch_mix(answer: Callable) -> None:
    for shape, grid, when in [((8, 8), 4, ""), ((7, 11), 3, " when P does not divide the sides")]:
        labels, masks = torch.randint(3, (2, 40)), torch.rand(40, grid, grid) < 0.6
        given: Any = (*noise(2, 40, 3, *shape), *labels, masks, 4)
        found, wanted = answer(*(copies := deepcopy(given))), solutions.patch_mix(*given)
        need(all(map(torch.equal, copies[:2], given[:2])), UNTOUCHED)
        need(found is not None and len(found) == 3, "Return three tensors.")
        need(close(found[0], wanted[0]), f"The images are wrong{when}. True takes from `first`.")
        need(
            close(found[1], wanted[1]),
            f"The soft labels are wrong{when}. λ counts pixels, and a may equal b.",
        )
        need(close(found[2], wanted[2]), "The patch labels are N,P,P: one class for each cell.")
        need(found[2].dtype == torch.long, "The patch labels have to be of type torch.long.")


def loss_t(answer: Callable) -> None:
    logits = [torch.randn(5, 3, *cells, requires_grad=True) for cells in [(), (2, 2)]]
    given: Any = *logits, torch.randn(5, 3).softmax(1), torch.randint(3, (5, 2, 2))
    for how, hint in [
        ((0, 0), "With w = 0 the loss should be L_O, as a mean over the batch."),
        ((1, 0), "With w = 1 it should be a mean over the batch and the cells."),
        ((random.uniform(0.1, 0.4), 0), "Both terms are right, but not their weights."),
        ((0.5, 0.3), "Both terms need the label smoothing."),
    ]:
        need(close(loss := answer(*given + how), solutions.loss_t(*given + how)), hint)
        need(getattr(loss, "requires_grad", False), "Return a tensor that tracks gradients.")
    loss.backward()
    need(all(x.grad is not None for x in logits), "The gradient has to reach both heads.")


def genetic_loop(answer: Callable) -> None:
    def fitness(population: list) -> list[float]:
        return [sum(sum(map(sum, mask)) for mask in one.values()) for one in population]

    def bred(size: int, generations: int, **how: Any) -> tuple[list, Any]:
        ga: Any = GeneticAlgorithm(4, seed=random.getrandbits(32), **how)
        ga.crossover, ga.mutate = Mock(wraps=ga.crossover), Mock(wraps=ga.mutate)
        history = answer(ga, fitness, size, generations)
        need([*map(len, history or [])] == [size] * generations, "Return each whole generation.")
        return history, ga

    history, ga = bred(200, 9, crossover_chance=0.7, mutation_chance=0.2)
    for scored in history:
        wanted = sorted(fitness([one for _, one in scored]), reverse=True)
        need([x for x, _ in scored] == wanted, "List (fitness, individual), the fittest first.")
    for name, chance in [("crossover", 0.7), ("mutate", 0.2)]:
        share = getattr(ga, name).call_count / (8.5 * 200)
        need(math.isclose(share, chance, abs_tol=0.11), f"Call ga.{name} only with its chance.")
    parents = [[*x.args, *x.kwargs.values()] for x in ga.crossover.call_args_list[:100]]
    need(sum(a != b for a, b in parents) > 50, "Each parent wins a tournament of its own.")
    weak = [one for _, one in history[0][100:]]
    need(any(one in weak for pair in parents for one in pair), "The weak need a chance to breed.")
    names = {[*x.args, *x.kwargs.values()][1] for x in ga.mutate.call_args_list}
    need(names == set(ga.mutations), "Draw each mutation's name at random.")
    means = [fmean(x for x, _ in scored) for scored in history]
    need(means[-1] > means[0] + 5, "The mean hardly rises. Do the fitter ones breed more?")
    (first, second), _ = bred(30, 2, elite=10, mutation_chance=1, mutations=("invert",))
    need(all(one in second for one in first[:10]), "The elite has to pass on unchanged.")
    (first, second), _ = bred(30, 2, elite=0, crossover_chance=0, mutation_chance=1)
    need(any(one not in first for one in second), "ga.mutate returns a new individual. Keep it.")


def paired_interval(answer: Callable) -> None:
    (a, b), t = torch.rand(2, random.randint(3, 6)).tolist(), random.uniform(2, 5)
    for given in [(a, b, t), (b, a, t)]:
        found, wanted = answer(*given), solutions.paired_interval(*given)
        need(found is not None and len(found) == 2, "Return the lower end and the upper end.")
        need(close(sum(found), sum(wanted)), "The middle is the mean of ours − theirs.")
        need(close(found[0], wanted[0]), "The width is wrong. Subtract first; mind √n and n − 1.")


def collate(answer: Callable) -> None:
    def mix(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        need(images.dtype == torch.uint8, "Scale last. The transforms want the pixels as they are.")
        return images // 2, F.one_hot(labels, 3).float()

    given = list(zip(noise(5, 3, 4, 4), torch.randint(3, (5,)), strict=True)), lambda x: ~x, mix
    found, wanted = answer(*given), solutions.collate(*given)
    need(found is not None and len(found) == 2, "Return the images and their soft labels.")
    need(close(found[0], wanted[0]), "The images are wrong. Stack, augment, mix, and then scale.")
    need(close(found[1], wanted[1]), "Return the labels that the mix gave.")


def verdict_of(answer: Callable) -> None:
    for _ in range(200):
        intervals: Any = [sorted(random.gauss(0.5, 1) for _ in "ab") for _ in range(3)]
        found = answer(intervals)
        need(
            found in ("reproduced", "contradicted", "inconclusive"),
            "Return one of the three words.",
        )
        right = found == solutions.verdict_of(intervals)
        need(
            right, "One interval can contradict a claim, but it takes all of them to reproduce it."
        )
