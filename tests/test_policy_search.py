import json
import math
from statistics import fmean

import pytest
import torch

import augkit
from augkit import Policy, Settings
from augkit.autoaugment.controller import Controller, RandomSearch, Space
from augkit.autoaugment.ppo import PPO, clipped_objective
from augkit.autoaugment.rewards import tuned_reward
from augkit.autoaugment.steps import history_lines, scorer, space_of
from augkit.preparing import prepare
from augkit.searching import run_search

SMOKE = {"preset": "smoke", "flip": False}


def invert_share(policy):
    steps = [step for sub_policy in policy.sub_policies for step in sub_policy]
    return fmean(step.probability * (step.op == "Invert") for step in steps)


def test_the_controller_is_the_papers():
    controller = Controller(Space(), torch.Generator().manual_seed(0))
    assert (controller.lstm.hidden_size, controller.lstm.num_layers) == (100, 1)
    assert max(weights.abs().max() for weights in controller.parameters()) <= 0.1
    choices = controller.sample(4, torch.Generator().manual_seed(0))
    assert [odds.shape[1] for odds in controller.log_odds(choices)] == [16, 11, 10] * 10
    assert torch.equal(Space().choices(Space().policy(choices[0])), choices[0])


def test_sampling_follows_the_odds_that_ppo_trains():
    controller = Controller(Space(), torch.Generator().manual_seed(0))
    with torch.no_grad():
        for weights in controller.parameters():
            weights *= 8  # sharp odds, which depend strongly on earlier choices
        log_p, entropy = controller(controller.sample(2000, torch.Generator().manual_seed(1)))
    assert torch.allclose(-log_p.mean(0), entropy.mean(0), atol=0.1)


def test_clipping_stops_gains_and_not_losses():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([1.0, -1, 1, -1])
    assert clipped_objective(ratio, advantage, 0.2).tolist() == pytest.approx(
        [1.2, -1.5, 0.5, -0.8]
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_ppo_climbs_a_planted_reward_and_random_search_does_not(seed):
    def history(searcher):
        return run_search(searcher, lambda ps, _: map(invert_share, ps), [8] * 40, history_lines)

    learned, random = (
        history(PPO(Space(), Settings.of(seed=seed, entropy_weight=0.01))),
        history(RandomSearch(Space())),
    )
    assert fmean(line["reward"] for line in learned[-16:]) > 0.7
    assert max(line["reward"] for line in random) < 0.4
    assert learned[-1]["entropy"] < learned[0]["entropy"]
    assert learned[0]["kl"] > 0 and max(line["clip_share"] for line in learned) > 0


def test_the_best_five_become_twenty_five(data, tmp_path):
    result = augkit.search(data, tmp_path, reward=invert_share, candidates=30, **SMOKE)
    scored = sorted(result.history, key=lambda line: -line["reward"])
    assert len(scored) == 30 and len(result.policy) == 25
    assert invert_share(result.policy) == pytest.approx(fmean(x["reward"] for x in scored[:5]))
    assert (result.policy.size, result.policy.crop, result.policy.flip) == ((16, 16), 0.125, False)
    assert not {"Cutout", "SamplePairing"} & set(result.policy.op_usage())


def test_a_lucky_score_does_not_win(data, tmp_path):
    seen = []

    def lucky_once(policy):
        seen.append(policy)
        return 9.0 if len(seen) == 1 else -1.0 if policy == seen[0] else 0.0

    result = augkit.search(data, tmp_path, reward=lucky_once, keep=1, **SMOKE)
    assert result["finalists"][-1]["reward"] == 9.0
    assert result.policy.sub_policies != seen[0].sub_policies


def test_a_nan_ranks_last_and_the_search_goes_on(data, tmp_path):
    def reward(policy):
        return math.nan if policy.sub_policies[0][0].level < 4 else -5.0

    result = augkit.search(data, tmp_path, reward=reward, candidates=24, **SMOKE)
    assert {line["reward"] for line in result.history} == {None, -5.0}
    assert all(math.isfinite(line["kl"]) for line in result.history)
    assert all(steps[0].level >= 4 for steps in result.policy.sub_policies[::5])
    json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize("reward", ["scratch", "finetune"])
def test_a_diverged_child_scores_nan(data, reward):
    child = prepare(data, reward=reward, **SMOKE).for_child()
    policies = RandomSearch(Space()).ask(1)
    assert math.isfinite(scorer(child, Space())(policies, 0)[0])
    wild = child.changed(lr=1e6, weight_decay=1e6)
    assert math.isnan(scorer(wild, Space())(policies, 0)[0])


@pytest.mark.parametrize("reward", ["scratch", "finetune"])
def test_rewards_prefer_the_op_that_validation_needs(arrays, device, reward):
    inverted = augkit.load_dataset(arrays | {"x_val": 255 - arrays["x_val"]})
    sizes = {"child_epochs": 20, "tune_steps": 20, "child_batch_size": 32, "flip": False}
    child = prepare(inverted, reward=reward, device=device, **sizes).for_child()
    policies = [Policy([[(op, 0.8, 3)]]) for op in ("Invert", "Rotate", "Color")]
    invert, *others = scorer(child, Space())(policies, 0)
    assert invert > max(others)


def test_the_reward_wants_a_low_loss_forgetting_and_a_fitting_hardness():
    def reward(val_loss=0.5, train_loss=0.5, forgotten=0.0):
        return tuned_reward(val_loss, train_loss, forgotten, Settings.of())

    assert reward(0.4, 0.4) > reward() == pytest.approx(math.log(2))
    assert reward(forgotten=0.05) > reward() > reward(train_loss=1.0) > reward(train_loss=0.125)
    assert reward(train_loss=0.25) == pytest.approx(reward(train_loss=1.0))
    assert reward(val_loss=math.inf) == -math.inf


def test_one_op_on_every_image_earns_nothing_for_forgetting(data):
    child = prepare(data, **SMOKE).for_child()
    policies = [Policy([[("Equalize", p, 0)]]) for p in (1.0, 0.5)]
    (always, half), (always_without, half_without) = (
        scorer(child.changed(forgetting=weight), Space())(policies, 0) for weight in (2, 0)
    )
    assert always == always_without and half != half_without


def test_ops_can_be_restricted_and_added(data, tmp_path):
    augkit.register_op("Halve", lambda images, strength: images // 2)
    try:
        result = augkit.search(data, tmp_path, ops="rotate,halve", **SMOKE)
        assert set(result.policy.op_usage()) == {"Rotate", "Halve"}
    finally:
        del augkit.ops.OPS["Halve"]
    assert len(space_of(Settings.of("paper")).ops) == 16


def test_any_ask_tell_object_is_a_controller(data, tmp_path):
    class Sweep:
        level, told = 0, 0

        def ask(self, count):
            self.level += count
            return [Policy([[("Rotate", 1.0, n)]]) for n in range(self.level - count, self.level)]

        def tell(self, policies, rewards):
            self.told += len(rewards)

    def reward(policy):
        return -abs(policy.sub_policies[0][0].level - 5)

    sweep = Sweep()
    result = augkit.search(data, tmp_path, controller=sweep, reward=reward, keep=1, **SMOKE)
    assert sweep.told == 8 and result.policy.sub_policies[0][0].level == 5
