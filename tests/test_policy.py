import copy
import json
import pickle
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from augkit import Policy
from augkit.policy import Step

FIXTURE = Path(__file__).parent / "fixtures" / "policy-1.json"
SUBS = [[("Rotate", 0.7, 2), ("Invert", 0.1, 0)], [("Cutout", 1, 9)]]
POLICY = Policy(SUBS, "google", 120, size=(32, 48), crop=0.125, flip=True, cutout=0.5)


def test_format_1_is_read_and_written(tmp_path):
    assert Policy.load(FIXTURE) == POLICY
    POLICY.save(tmp_path / "policy.json")
    assert json.loads((tmp_path / "policy.json").read_text()) == json.loads(FIXTURE.read_text())


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("cifar10", (("Invert", 0.1, 0), ("Contrast", 0.2, 6))),
        ("SVHN", (("ShearX", 0.9, 4), ("Invert", 0.2, 0))),
        ("imagenet", (("Posterize", 0.4, 8), ("Rotate", 0.6, 9))),
    ],
)
def test_published_policies(name, first):
    policy = Policy.published(name)
    assert (len(policy), policy.sub_policies[0], policy.scale) == (25, first, "torchvision")
    assert Policy.from_dict(policy.to_dict()) == policy


def test_an_unknown_published_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="cifar10, svhn, imagenet"):
        Policy.published("mnist")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_in_another_case_reads_the_same(tmp_path, encoding):
    text = FIXTURE.read_text().replace("Rotate", "ROTATE").replace("Invert", "invert")
    (tmp_path / "policy.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert Policy.load(tmp_path / "policy.json") == POLICY


def test_equal_policies_hash_and_print_alike():
    plain = Policy([[Step("Rotate", 1.0, 2)]])
    loose = Policy([[["rotate", np.float32(1), np.int64(2)]]], fill=128.0)
    assert len({plain, loose, pickle.loads(pickle.dumps(plain))}) == 1
    assert repr(plain) == repr(loose)
    assert eval(repr(POLICY)) == POLICY
    assert replace(plain, flip=True) != plain
    with pytest.raises(FrozenInstanceError):
        plain.fill = 0


def test_join_keeps_the_order_and_only_a_shared_base():
    assert replace(POLICY, sub_policies=SUBS * 2) == POLICY + POLICY
    other = Policy([[("Color", 0.5, 1)]], "google", 120)
    assert Policy.join(iter([POLICY, other])) == Policy([*SUBS, [("Color", 0.5, 1)]], "google", 120)


@pytest.mark.parametrize(
    ("policies", "cause"),
    [
        ([], "one Policy or more"),
        ([POLICY, replace(POLICY, scale="torchvision")], "scale"),
        ([POLICY, replace(POLICY, fill=0)], "fill"),
    ],
)
def test_join_refuses_what_would_change_a_policys_meaning(policies, cause):
    with pytest.raises(ValueError, match=cause):
        Policy.join(policies)


def test_op_usage_counts_an_image_once():
    policy = Policy([[("Color", 0.5, 1), ("Color", 0.5, 2)], [("Invert", 1, 0), ("Color", 0, 1)]])
    assert list(policy.op_usage().items()) == [("Invert", 0.5), ("Color", 0.375)]


def test_tables():
    assert str(POLICY).splitlines()[1:] == [
        "#  Op 1                  Op 2",
        "1  Rotate p=0.7 level=2  Invert p=0.1",
        "2  Cutout p=1 level=9",
    ]
    assert POLICY._repr_html_().count("<tr>") == 3
    assert ">Rotate p=0.7 level=2</td>" in POLICY._repr_html_()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"Cutout"', '"Fog"', "sub-policy 2, step 1: unknown op 'Fog'"),
        ("0.7", "70", "probability must be a number from 0 to 1, got 70"),
        ("0.7", "NaN", "probability"),
        ("0.7", '"0.7"', "probability"),
        ('"level": 2', '"level": 10', "level must be a whole number from 0 to 9, got 10"),
        ('"level": 2', '"level": 2.5', "level"),
        ('"level": 2', '"level": true', "level"),
        ('"level": 2', '"level": null', "level"),
        ('"level": 2', '"magnitude": 2', "'level' is missing"),
        ('"format": 1', '"format": 2', "format is 2"),
        ('"scale"', '"scael"', "'scale' is missing"),
        ('"google"', '"huge"', "scale must be"),
        ("120", "300", "fill"),
        ("[32, 48]", "32", "size"),
        ("0.125", "4", "crop"),
        ("true", '"no"', "flip"),
        ('{"op": "Cutout", "probability": 1.0, "level": 9}', "", "sub-policy 2 must be a list"),
        ("\n}", "", "not valid JSON"),
    ],
)
def test_a_malformed_file_names_itself_and_the_cause(tmp_path, old, new, cause):
    (tmp_path / "broken.json").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(ValueError, match=rf"broken\.json.*{cause}"):
        Policy.load(tmp_path / "broken.json")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=5,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_damage_gives_a_value_error_or_a_sound_policy(data):
    root = [copy.deepcopy(POLICY.to_dict())]
    candidates = list(places(root))
    parent, key = candidates[data.draw(st.integers(0, len(candidates) - 1))]
    parent[key] = data.draw(JSON)
    try:
        policy = Policy.from_dict(root[0])
    except ValueError:
        return
    assert Policy.from_dict(json.loads(json.dumps(policy.to_dict(), allow_nan=False))) == policy
