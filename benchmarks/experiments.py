"""The experiments behind the papers' claims that `augkit train` alone cannot run.

    python benchmarks/experiments.py NAME EXPERIMENT[=ARGUMENT...] DATA [options of augkit train]

Each is a function of one seed, and the figures of all seeds become the record NAME.
"""

import random
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from record import shared_models, write
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.v2.functional import gaussian_blur

from augkit import Augment, Guide, Method, Policy
from augkit._data import Split
from augkit._run import cli
from augkit._run.evolution import unsearched_guide
from augkit._run.flip import settled
from augkit._run.policy_search import space_of
from augkit._run.preparing import prepare
from augkit._run.results import versions
from augkit._run.trainer import Trainer
from augkit.controller import RandomSearch
from augkit.evaluation import accuracy, predict
from augkit.patchmix import mix_cells
from augkit.seeding import generator_for, one_thread, seeded

Figures = dict[str, float]


def tested(trainer: Trainer, method: Method, seed: int) -> Figures:
    model = method.trained(trainer, seed)
    return {f"{s}_accuracy": accuracy(model, trainer.data.splits[s]) for s in ("val", "test")}


def subset(trainer: Trainer, method: Method, seed: int, count: str) -> Figures:
    """Some of the policy's sub-policies; each seed draws others."""
    chosen = random.Random(seed).sample(method.policy.sub_policies, int(count))
    return tested(trainer, Method(replace(method.policy, sub_policies=chosen)), seed)


def random_values(trainer: Trainer, method: Method, seed: int) -> Figures:
    """The policy's own ops, at probabilities and levels that each seed draws anew."""
    draw = random.Random(seed).randrange
    subs = [[(x.op, draw(11) / 10, draw(10)) for x in sub] for sub in method.policy.sub_policies]
    return tested(trainer, Method(replace(method.policy, sub_policies=subs)), seed)


def random_policy(trainer: Trainer, method: Method, seed: int) -> Figures:
    """25 sub-policies that each seed draws from the whole search space."""
    drawn = RandomSearch(space_of(trainer.settings, trainer.fill), 1000 + seed).ask(5)
    return tested(trainer, Method(Policy.join(drawn)), seed)


def unsearched(trainer: Trainer, method: Method, seed: int) -> Figures:
    """The same control that the verdict of `augkit evolve` trains."""
    guide = unsearched_guide(trainer.data.class_names, trainer.settings)
    return tested(trainer, Method(mix=guide), seed)


def searched(trainer: Trainer, method: Method, seed: int, *runs: str) -> Figures:
    """Each seed takes another search's policy, so that the interval covers how searches differ."""
    return tested(trainer, Method(Path(runs[seed], "controller-policy.json")), seed)


def mask_leak(trainer: Trainer, method: Method, seed: int, guide_file: str) -> Figures:
    """How often a model names a guide's pair when other classes' images wear that pair's mask."""
    model, val = method.trained(trainer, seed), trainer.data.val
    rng, named = np.random.default_rng(0), []
    for pair, mask in zip(*Guide.load(guide_file).arrays, strict=True):
        first, second = rng.choice(np.flatnonzero(~np.isin(val.labels, pair)), (2, 200))
        mixed = mix_cells(val.images, first, second, np.repeat(mask[None], len(first), 0))
        named.append(np.isin(predict(model, mixed).argmax(1), pair))
    return {"named": float(np.mean(named))}


def linear_probe(model: nn.Module, target: Trainer) -> float:
    """Logistic regression on frozen, standardised features; validation chooses its penalty."""
    head, model.net[-1] = model.net[-1], nn.Identity()
    x = {name: predict(model, split.images) for name, split in target.data.splits.items()}
    model.net[-1], mean, std = head, x["train"].mean(0), x["train"].std(0) + 1e-6
    x = {name: F.pad((features - mean) / std, (0, 1), value=1) for name, features in x.items()}

    def fitted(penalty: float) -> tuple[float, ...]:
        w = torch.zeros(x["train"].shape[1], target.data.num_classes, requires_grad=True)
        optimizer = torch.optim.LBFGS([w], max_iter=60, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = F.cross_entropy(x["train"] @ w, target.data.train.labels)
            (value := value + penalty * w.square().sum()).backward()
            return value

        optimizer.step(loss)
        right = ((x[s] @ w).argmax(1) == target.data.splits[s].labels for s in ("val", "test"))
        return tuple(one.double().mean().item() for one in right)

    return max(map(fitted, (1e-4, 1e-3, 1e-2)), key=lambda scores: scores[0])[1]


def transfer(trainer: Trainer, method: Method, seed: int, other_data: str) -> Figures:
    """The trained model's features on another dataset: frozen, then fine-tuned for 8 epochs."""
    model = method.trained(trainer, seed)
    target = prepare(other_data, flip=True, epochs=8, lr=0.05, device=trainer.settings.device)
    probed = linear_probe(model, target)
    with seeded(seed, "new head"):
        head = nn.Linear(model.net[-1].in_features, target.data.num_classes)
    model.net[-1] = head.to(target.device)
    target.fit(model, seed=seed)
    return {"probe": probed, "fine-tune": accuracy(model, target.data.test)}


def loss_slopes(model: nn.Module, split: Split, device: torch.device) -> Tensor:
    """FGSM's direction: for each pixel, the sign of the loss's gradient."""
    slopes = []
    for images, labels in zip(split.images.split(256), split.labels.split(256), strict=True):
        pixels = images.to(device).float().requires_grad_()
        loss = F.cross_entropy(model.eval()(pixels), labels.to(device), reduction="sum")
        slopes.append(torch.autograd.grad(loss, pixels)[0].sign().cpu())
    return torch.cat(slopes)


def robustness(trainer: Trainer, method: Method, seed: int) -> Figures:
    """Test accuracy on damaged images. Every model meets the same noise and the same boxes."""
    model, test = method.trained(trainer, seed), trainer.data.test
    slopes, generator = loss_slopes(model, test, trainer.device), generator_for("damage")
    noise = torch.randn(test.images.shape, generator=generator)
    damaged = {f"fgsm-{step}": test.images + step * slopes for step in (1, 2, 4)}
    damaged |= {"noise": test.images + 16 * noise, "blur": gaussian_blur(test.images, 5, 0.8)}
    damaged["occlusion"] = Augment(cutout=0.5, fill=trainer.fill)(test.images, generator=generator)
    return {
        name: accuracy(model, Split(images.float().round().clamp(0, 255).byte(), test.labels))
        for name, images in damaged.items()
    }


VARIANTS = subset, random_values, random_policy, unsearched, searched
EXPERIMENTS: dict[str, Callable[..., Figures]] = {
    run.__name__: run for run in (*VARIANTS, mask_leak, transfer, robustness)
}


@one_thread()
def main(name: str, experiment: str, *arguments: str) -> None:
    options = vars(cli.build_parser().parse_args(["train", *arguments, "--out", f"runs/{name}"]))
    del options["command"], options["out"]
    method = Method(options.pop("policy", "none"), options.pop("mix", "none"))
    trainer, start, (kind, *argument) = (
        settled(prepare(**options))[0],
        time.monotonic(),
        experiment.split("="),
    )
    seeds = range(trainer.settings.seed, trainer.settings.seed + trainer.settings.seeds)
    with shared_models(reused := []), TemporaryDirectory() as state:  # seeds share one child
        run = partial(EXPERIMENTS[kind], replace(trainer, state=Path(state)), method)
        by_seed = [run(seed, *argument) for seed in seeds]
    about = {
        "data": trainer.data.name,
        "fingerprint": trainer.data.fingerprint,
        "images": {name: len(split) for name, split in trainer.data.splits.items()},
        "seeds": list(seeds),
        "versions": versions(),
        "wall_time": round(time.monotonic() - start, 1),
        "settings": trainer.settings.model_dump(mode="json"),
        "models_reused": len(reused),
    }
    figures = {key: [round(one[key], 5) for one in by_seed] for key in by_seed[0]}
    command = ["python", f"benchmarks/{Path(__file__).name}", name, experiment, *arguments]
    write(name, command, trainer.device.type, about | figures)
    print(figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
