"""The exercises' solutions. Each stands in until a reader's own is right."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from augkit.genetic import GeneticAlgorithm
from augkit.ops import apply_op
from augkit.policy import Policy
from augkit.searching import Line, Score, Searcher, Watch


def brighten(images: Tensor, factors: Tensor) -> Tensor:
    scaled = images * factors.view(-1, 1, 1, 1)
    return scaled.round().clamp(0, 255).to(torch.uint8)


def train_loop(
    model: nn.Module,
    optimizer: Optimizer,
    images: Tensor,
    labels: Tensor,
    augment: Callable,
    steps: int,
    after: Callable,
) -> None:
    model.train()
    for step in range(1, steps + 1):
        rows = torch.randint(len(images), (48,))
        logits = model(augment(images[rows]))
        loss = torch.nn.functional.cross_entropy(logits, labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        after(step)


def apply_policy(images: Tensor, sub_policies: Sequence) -> Tensor:
    changed = []
    for image in images:
        for op, probability, level in sub_policies[int(torch.randint(len(sub_policies), ()))]:
            if torch.rand(()) < probability:
                sign = 1 if torch.rand(()) < 0.5 else -1
                image = apply_op(image, op, level, sign)
        changed.append(image)
    return torch.stack(changed)


def balanced_accuracy(answers: Tensor, labels: Tensor) -> float:
    recalls = []
    for label in labels.unique():
        right = answers[labels == label] == label
        recalls.append(right.double().mean().item())
    return sum(recalls) / len(recalls)


def reinforce_update(
    controller: nn.Module, optimizer: Optimizer, choices: Tensor, advantages: Tensor
) -> None:
    log_p, _ = controller(choices)
    objective = (advantages[:, None] * log_p).mean()
    optimizer.zero_grad()
    (-objective).backward()  # an optimiser goes downhill
    optimizer.step()


def ppo_update(
    controller: nn.Module,
    optimizer: Optimizer,
    choices: Tensor,
    advantages: Tensor,
    passes: int,
    clip: float,
    beta: float,
) -> None:
    old_log_p = controller(choices)[0].detach()
    for _ in range(passes):
        log_p, entropy = controller(choices)
        ratio = (log_p - old_log_p).exp()
        plain = ratio * advantages[:, None]
        clipped = ratio.clamp(1 - clip, 1 + clip) * advantages[:, None]
        objective = torch.minimum(plain, clipped).mean() + beta * entropy.mean()
        optimizer.zero_grad()
        (-objective).backward()
        optimizer.step()


def search_loop(
    searcher: Searcher, score: Score, rounds: int, size: int, watch: Watch
) -> list[Line]:
    history = []
    for number in range(rounds):
        policies = searcher.ask(size)
        rewards = list(score(policies, number))
        searcher.tell(policies, rewards)
        for policy, reward in zip(policies, rewards, strict=True):
            history.append({"round": number, "policy": policy, "reward": reward})
        watch(history)
    return history


def best_of(history: list[Line], count: int) -> list[Policy]:
    best: list = []
    for line in sorted(history, key=lambda line: -line["reward"]):
        if line["policy"] not in best:
            best.append(line["policy"])
    return best[:count]


def patch_mix(
    first: Tensor, second: Tensor, a: Tensor, b: Tensor, masks: Tensor, classes: int
) -> tuple[Tensor, Tensor, Tensor]:
    grid, (height, width) = masks.shape[-1], first.shape[2:]
    rows, columns = torch.arange(height) * grid // height, torch.arange(width) * grid // width
    pixels = masks[:, rows][:, :, columns]  # N,H,W
    images = torch.where(pixels[:, None], first, second)
    share = pixels.float().mean((1, 2))[:, None]
    one_hot = torch.nn.functional.one_hot
    soft_labels = share * one_hot(a, classes) + (1 - share) * one_hot(b, classes)
    patch_labels = torch.where(masks, a[:, None, None], b[:, None, None])
    return images, soft_labels, patch_labels


def loss_t(
    logits: Tensor,
    patch_logits: Tensor,
    soft_labels: Tensor,
    patch_labels: Tensor,
    w: float,
    smoothing: float,
) -> Tensor:
    cross_entropy = torch.nn.functional.cross_entropy
    image_loss = cross_entropy(logits, soft_labels, label_smoothing=smoothing)
    # This is a mean over the cells already, so it is L_P / P².
    patch_loss = cross_entropy(patch_logits, patch_labels, label_smoothing=smoothing)
    return (1 - w) * image_loss + w * patch_loss


def genetic_loop(ga: GeneticAlgorithm, fitness: Callable, size: int, generations: int) -> list:
    population, history = [ga.random_individual() for _ in range(size)], []
    for _ in range(generations):
        scored = sorted(zip(fitness(population), population, strict=True), key=lambda x: -x[0])
        history.append(scored)
        population = [individual for _, individual in scored[: ga.elite]]
        while len(population) < size:
            _, mother = max(ga.rng.choices(scored, k=ga.tournament), key=lambda x: x[0])
            _, father = max(ga.rng.choices(scored, k=ga.tournament), key=lambda x: x[0])
            offspring = mother
            if ga.rng.random() < ga.crossover_chance:
                offspring = ga.crossover(mother, father)
            if ga.rng.random() < ga.mutation_chance:
                offspring = ga.mutate(offspring, ga.rng.choice(ga.mutations))
            population.append(offspring)
    return history


def paired_interval(ours: list[float], theirs: list[float], t: float) -> tuple[float, float]:
    differences = [a - b for a, b in zip(ours, theirs, strict=True)]
    mean = fmean(differences)
    standard_error = stdev(differences) / math.sqrt(len(differences))
    return mean - t * standard_error, mean + t * standard_error


def collate(samples: list, augment: Callable, mix: Callable) -> Any:
    images = torch.stack([image for image, _ in samples])
    labels = torch.tensor([int(label) for _, label in samples])
    images, soft_labels = mix(augment(images), labels)
    return images / 255, soft_labels


def verdict_of(intervals: list[tuple[float, float]]) -> str:
    if any(high < 0 for _, high in intervals):
        return "contradicted"
    if all(low > 0 for low, _ in intervals):
        return "reproduced"
    return "inconclusive"
