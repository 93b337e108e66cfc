import pytest
import torch
from scipy import stats

from augkit._run.wording import recall_text, verdict_text
from augkit.verdicts import judge, mean_interval, paired_difference

LABELS = torch.arange(600) % 2


def answers(*accuracies, seed=0):
    """One row for each seed, each right with its own chance."""
    generator = torch.Generator().manual_seed(seed)
    right = (
        torch.rand(len(accuracies), 600, generator=generator) < torch.tensor(accuracies)[:, None]
    )
    return torch.where(right, LABELS, 1 - LABELS)


def test_the_interval_over_seeds_is_students():
    values = [0.70, 0.72, 0.75]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert mean_interval([0.7]) == (0.7, None)


@pytest.mark.parametrize(("seed_noise", "image_noise"), [(0.03, 0), (0, 0.4), (0.02, 0.3)])
def test_equal_methods_are_rarely_told_apart(seed_noise, image_noise):
    generator = torch.Generator().manual_seed(0)

    def method():
        chance = 0.5 + seed_noise * torch.randn(3, 1, generator=generator)
        chance = chance + image_noise * torch.randn(600, generator=generator)
        return torch.rand(3, 600, generator=generator) < chance

    outcomes = [paired_difference(method(), method(), LABELS)["outcome"] for _ in range(400)]
    assert outcomes.count("no clear difference") >= 0.93 * 400


@pytest.mark.parametrize(
    ("found", "outcome", "use"),
    [
        (0.95, "better", "found"),
        (0.7, "worse", "trivial"),
        (0.79, "no clear difference", "trivial"),
        (0.82, "no clear difference", "trivial"),
    ],
)
def test_the_verdict_says_which_to_use(found, outcome, use):
    methods = {"found": found, "none": 0.6, "trivial": 0.8, "control": 0.99}
    predictions = {name: answers(*[p] * 3, seed=n) for n, (name, p) in enumerate(methods.items())}
    verdict = judge(predictions, LABELS, ["a", "b"], controls=["control"])
    assert (verdict["outcome"], verdict["use"]) == (outcome, use)
    assert verdict_text(verdict).startswith(f"Verdict: {outcome}. Use: {use}")


def test_one_seed_decides_nothing():
    verdict = judge({"found": answers(0.9), "none": answers(0.6)}, LABELS, ["a", "b"])
    assert verdict["outcome"] == "no clear difference" and "no interval" in verdict_text(verdict)


def test_two_images_decide_nothing():
    gain = paired_difference(torch.ones(3, 2), torch.zeros(3, 2), LABELS[:2])
    assert (gain["difference"], gain["outcome"]) == (1, "no clear difference")


def test_ignoring_a_rare_class_loses():
    labels = (torch.arange(1000) < 50).long()
    fair = torch.where((torch.arange(1000) % 10 == 0), 1 - labels, labels).expand(3, -1)
    verdict = judge({"found": torch.zeros_like(fair), "fair": fair}, labels, ["common", "rare"])
    assert verdict["methods"]["found"]["accuracy"][0] > verdict["methods"]["fair"]["accuracy"][0]
    assert verdict["outcome"] == "worse"
    assert recall_text(verdict).splitlines()[2].split() == ["rare", "50", "0.0", "90.0"]
