import json
import math
from dataclasses import replace
from statistics import fmean

import pytest
import torch

import augkit
from augkit import Policy, Settings
from augkit._run.policy_search import scorer, space_of
from augkit._run.preparing import prepare
from augkit.controller import Controller, RandomSearch, Space
from augkit.ppo import PPO, clipped_objective
from augkit.racing import free_policies, nominees, race
from augkit.rewards import calibrated_loss
from augkit.searching import rescored_finalists, search_policies

SMOKE = {"preset": "smoke", "flip": False}


def invert_share(policy):
    steps = [step for sub_policy in policy.sub_policies for step in sub_policy]
    return fmean(step.probability * (step.op == "Invert") for step in steps)


def test_the_controller_is_the_papers():
    controller = Controller(Space(), torch.Generator().manual_seed(0))
    assert (controller.lstm.hidden_size, controller.lstm.num_layers) == (100, 1)
    assert max(weights.abs().max() for weights in controller.parameters()) <= 0.1
    choices = controller.sample(4, torch.Generator().manual_seed(0))
    assert [odds.shape[1:] for odds in controller.log_odds(choices)] == [
        (10, n) for n in (16, 11, 10)
    ]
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
        return search_policies(searcher, lambda ps, _: map(invert_share, ps), 320, 8)

    learned, random = (
        history(PPO(Space(), seed, entropy_weight=0.01)),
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
    wild = child.changed(lr=1e6, weight_decay=1e6, epochs=4)
    assert math.isnan(scorer(wild, Space())(policies, 0)[0])


@pytest.mark.parametrize("reward", ["scratch", "finetune"])
def test_rewards_prefer_the_op_that_validation_needs(device, reward):
    plain = augkit.load_dataset("fashion-sample", size=14, max_train=200, max_held_out=300)
    inverted = replace(plain, val=replace(plain.val, images=255 - plain.val.images))
    sizes = {"child_epochs": 8, "flip": False}
    child = prepare(inverted, reward=reward, device=device, **sizes).for_child()
    policies = [Policy([[(op, 0.8, 3)]]) for op in ("Invert", "Rotate", "Color")]
    invert, *others = scorer(child, Space())(policies, 0)
    assert invert > max(others)


def test_the_reward_ignores_how_sure_a_child_is():
    logits, labels = (
        torch.randn(200, 3, generator=torch.Generator().manual_seed(0)),
        torch.arange(200) % 3,
    )
    logits += torch.eye(3)[labels]
    assert calibrated_loss(logits / 4, labels) == pytest.approx(calibrated_loss(logits, labels))
    assert calibrated_loss(logits + torch.eye(3)[labels], labels) < calibrated_loss(logits, labels)


def test_policies_that_change_no_pixel_score_alike(data):
    idle = [[("Rotate", 1, 0)], [("Invert", 0, 0)], [("Posterize", 0.5, 0)]]
    policies = [Policy([sub]) for sub in [*idle, [("Rotate", 1, 9)]]]
    *same, other = scorer(prepare(data, **SMOKE).for_child(), Space())(policies, 0)
    assert len(set(same)) == 1 and other != same[0]


def test_the_baseline_decays_once_for_each_round():
    ppo = PPO(Space(), normalise_advantages=False)
    ppo.advantages([0.0] * 100)
    assert ppo.advantages([1.0] * 100).unique().tolist() == [1] and ppo.baseline == pytest.approx(
        0.05
    )


def test_finalists_are_scored_again_for_each_history():
    def score(policies, number):
        return map(invert_share, policies)

    history = search_policies(RandomSearch(Space()), score, 40, 8)
    for count in (4, 40):
        best = rescored_finalists(history[:count], score, 3, 2)[0]
        assert best["rescored"] == max(line["reward"] for line in history[:count])


def test_teams_race_apart_in_longer_and_longer_heats():
    short, long = {"a": 3, "b": 2, "c": 1, "x": 9}, {"a": 4, "b": 5, "c": 9, "x": 0}

    def accuracies(runners, share):
        return {name: (short if share < 0.5 else long)[name] for name in runners}

    teams, heats = race([dict.fromkeys("abc"), dict.fromkeys("x"), {}], accuracies)
    assert list(map(list, teams)) == [["b"], ["x"], []]
    assert [list(heat["accuracy"]) for heat in heats] == [["a", "b", "c"], ["a", "b"]]


def test_the_best_are_joined_with_published_policies_whatever_their_fill():
    finalists = [{"policy": one.to_dict()} for one in RandomSearch(Space(fill=89)).ask(4)]
    team = nominees(finalists, 2, free_policies(fill=90))
    assert sorted(map(len, team.values())) == [10, 20, 35, 35, 35]


class Only:
    def __init__(self, *steps):
        self.policy = Policy([list(steps)])

    def ask(self, count):
        return [self.policy] * count

    def tell(self, policies, rewards):
        pass


RACE = SMOKE | {"race": True, "verdict": True, "seeds": 2, "epochs": 8, "candidates": 4}


def test_a_ruinous_policy_loses_the_race_and_is_not_what_is_saved(data, tmp_path):
    ruin = Only(*[("Solarize", 1, 9), ("Brightness", 1, 9), ("TranslateY", 1, 9)] * 6)
    result = augkit.search(data, tmp_path, controller=ruin, **RACE)
    assert result["race"]["winner"] != "found policy" and "did not win" in str(result)
    assert result.controller_policy.sub_policies == ruin.policy.sub_policies
    assert ruin.policy.sub_policies[0] not in result.policy.sub_policies
    assert len(result["race"]["heats"][0]["accuracy"]) >= 5 and result.policy.to_torchvision()
    assert len(result.verdict["methods"]) == 3 and result.verdict["use"] != "found policy"


def test_the_policy_that_validation_needs_wins_the_race(arrays, tmp_path):
    labels = {f"y_{split}": arrays[f"y_{split}"] % 2 for split in ("train", "val", "test")}
    images = {
        f"x{key[1:]}": arrays[f"x{key[1:]}"] // 8 + 200 * y[:, None, None, None]
        for key, y in labels.items()
    }
    swapped = images | labels | {"x_val": 255 - images["x_val"]}
    result = augkit.search(
        swapped, tmp_path, controller=Only(("Invert", 1, 0)), ops="Invert", **RACE
    )
    assert result["race"]["winner"] == "found policy"
    assert result.policy.op_usage() == {"Invert": 1} and result.verdict["outcome"] != "worse"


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
