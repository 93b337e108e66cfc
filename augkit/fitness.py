"""An individual's fitness: how badly the frozen f_T reads the patches of its mixes."""

from functools import cached_property
from statistics import fmean

import numpy as np
import torch

from augkit._data import Split
from augkit.evaluation import evaluation_batch
from augkit.genetic import Individual
from augkit.guide import Mask, Pair
from augkit.patch_head import WithPatchHead
from augkit.patchmix import MixPlan, mix_cells, patch_labels

Gene = tuple[Pair, Mask]


def examples_by_class(held_out: Split, class_names: list[str], count: int) -> np.ndarray:
    """2,classes,count indices: each class's images for either side of a mix, repeated if few."""
    labels, turn = held_out.labels.numpy(), np.arange(count)
    examples = np.empty((2, len(class_names), count), np.int64)
    for label, name in enumerate(class_names):
        if not len(own := np.flatnonzero(labels == label)):
            raise ValueError(f"class {name!r} has no held-out image to score masks on")
        # The second side shifts on each lap, so repeated images meet new partners.
        examples[:, label] = own[turn % len(own)], own[(turn + turn // len(own)) % len(own)]
    return examples


class PatchFitness:
    """Scores populations. Offspring inherit most of their genes, and each gene is scored once."""

    def __init__(
        self,
        f_t: WithPatchHead,
        held_out: Split,
        class_names: list[str],
        count: int = 16,
        fitter: str = "together",
    ) -> None:
        self.f_t, self.fitter = f_t.eval(), fitter
        self.examples = examples_by_class(held_out, class_names, count)
        self.images = held_out.images.to(f_t.head.weight.device)
        self.labels = held_out.labels.numpy()
        self.matched: dict[Gene, float] = {}

    def __call__(self, population: list[Individual]) -> list[float]:
        genes = dict.fromkeys(gene for individual in population for gene in individual.items())
        new = [gene for gene in genes if gene not in self.matched]
        self.matched.update(zip(new, self.share_matched(new), strict=True))
        return [fmean(map(self.worth, one.items())) for one in population]

    def worth(self, gene: Gene) -> float:
        """Some classes are hard with any partner, so by default only the extra error counts."""
        if self.fitter != "together":  # "easier" and "confused" both count matches
            return 1 - self.matched[gene] if self.fitter == "harder" else self.matched[gene]
        (a, b), share = gene[0], fmean(cell for row in gene[1] for cell in row)
        return share * self.alone[a] + (1 - share) * self.alone[b] - self.matched[gene]

    @cached_property
    def alone(self) -> list[float]:
        """Each class's patch accuracy on those same images, unmixed."""
        whole = ((1,) * self.f_t.grid,) * self.f_t.grid
        return self.share_matched([((c, c), whole) for c in range(self.examples.shape[1])])

    @torch.no_grad()
    def share_matched(self, genes: list[Gene]) -> list[float]:
        """For each gene, the share of patches that f_T gets right in mixes of held-out images.

        For "confused" the two labels trade places, so it counts patches taken for the partner.
        """
        device, count = self.images.device, self.examples.shape[-1]
        size = max(1, evaluation_batch(self.f_t, self.images) // count)
        shares = torch.empty(len(genes), device=device)
        broken = torch.tensor(False, device=device)
        for start in range(0, len(genes), size):
            batch = genes[start : start + size]
            n = len(batch)  # each new batch size costs the backend a new plan, so round it up
            batch += batch[:1] * (min(size, 1 << (n - 1).bit_length()) - n)
            pairs, masks = map(np.array, zip(*batch, strict=True))
            first, second = (self.examples[side, pairs[:, side]].ravel() for side in (0, 1))
            plan = MixPlan(first, second, masks.astype(bool).repeat(count, 0))
            _, patch_logits = self.f_t.both(mix_cells(self.images, *plan))
            broken |= patch_logits.isnan().any()
            if self.fitter == "confused":
                plan = plan._replace(masks=~plan.masks)
            right = patch_logits.argmax(1) == patch_labels(plan, self.labels).to(device)
            shares[start : start + n] = right.reshape(len(batch), -1)[:n].float().mean(1)
        if broken:  # its answers would still have an argmax, and so a fitness
            raise ValueError("f_T diverged (its outputs are NaN); lower `child_lr`")
        return shares.tolist()
