"""A policy in torchvision's own classes, so that production needs no augkit."""

from typing import TYPE_CHECKING

from augkit._kernels.plan import crop_padding, cutout_side
from augkit.levels import WITHOUT_LEVEL, magnitudes
from augkit.ops import OPS, PHOTO_OPS, TORCHVISION_OPS
from augkit.photo_ops import RADIUS

if TYPE_CHECKING:
    from augkit.policy import Policy, Step

SNIPPET = """\
from torchvision import transforms
from torchvision.transforms import v2
{definitions}
transform = v2.Compose([
{stages}
])
"""
DEFINITIONS = """
SUB_POLICIES = [  # (op, probability, level)
{sub_policies}
]


def auto_augment(sub_policies):
    transform = transforms.AutoAugment(fill={fill})
    transform.policies = sub_policies
    return transform

"""
POLICY = ["auto_augment(SUB_POLICIES),"]
LONG_POLICY = [
    "v2.RandomChoice([  # torchvision's AutoAugment takes two steps at a time",
    "    v2.Compose([auto_augment([sub[i : i + 2]]) for i in range(0, len(sub), 2)])",
    "    for sub in SUB_POLICIES",
    "]),",
]
PHOTO_DEFINITIONS = """
import torch
from PIL import Image


def sometimes(probability, *choices):
    return v2.RandomApply([v2.RandomChoice(list(choices))], probability)


def on_tensors(transform):
    through = v2.Compose([v2.PILToTensor(), transform, v2.ToPILImage()])
    return v2.Compose([v2.Lambda(transform, torch.Tensor), v2.Lambda(through, Image.Image)])


def auto_augment(op, probability, level):
    transform = transforms.AutoAugment(fill={fill})
    transform.policies = [[(op, probability, level)]]
    return transform

"""
PHOTO_STEPS = {  # for one magnitude m
    "VerticalFlip": "v2.RandomVerticalFlip(1)",
    "QuarterTurn": "v2.RandomRotation(({m}, {m}), fill={fill})",
    "Zoom": "v2.RandomAffine(0, scale=({m:.6g}, {m:.6g}), fill={fill})",
    "Hue": "v2.ColorJitter(hue=({m:.3g}, {m:.3g}))",
    "Blur": "v2.GaussianBlur({side}, {m:.3g})",
    "Noise": "on_tensors(v2.GaussianNoise(sigma={m:.3g} / 255))",
}


def to_snippet(policy: "Policy") -> str:
    _check_exportable(policy)
    definitions = ""
    if policy.scale == "torchvision" and policy.op_usage().keys() & PHOTO_OPS:
        definitions, middle = PHOTO_DEFINITIONS.format(fill=policy.fill), _with_photo_ops(policy)
    elif policy.scale == "torchvision":
        middle = LONG_POLICY if max(map(len, policy.sub_policies)) > 2 else POLICY
        subs = [f"[{', '.join(map(_step, sub))}]," for sub in policy.sub_policies]
        definitions = DEFINITIONS.format(sub_policies=_indent(subs), fill=policy.fill)
    else:
        middle = [f"transforms.{_ready_made(policy)}(fill={policy.fill}),"]
    stages = _indent([*_before(policy), *middle, *_cutout(policy)])
    return SNIPPET.format(definitions=definitions, stages=stages)


def _with_photo_ops(policy: "Policy") -> list[str]:
    def transform(step: "Step") -> str:
        if step.op in TORCHVISION_OPS:
            return f"auto_augment{_step(step)}"
        both = dict.fromkeys(magnitudes(step.op, policy.scale, 1, 1)[step.level])
        if step.op == "Blur" and not step.level:  # torchvision refuses a sigma of 0
            return "v2.Identity()"
        made = [
            PHOTO_STEPS[step.op].format(m=m, fill=policy.fill, side=2 * RADIUS + 1) for m in both
        ]
        return f"sometimes({step.probability}, {', '.join(made)})"

    subs = [f"    v2.Compose([{', '.join(map(transform, sub))}])," for sub in policy.sub_policies]
    return ["v2.RandomChoice([", *subs, "]),"]


def _ready_made(policy: "Policy") -> str:
    for name, theirs in [("TrivialAugmentWide", policy.trivial()), ("RandAugment", policy.rand())]:
        if (policy.scale, policy.sub_policies) == (theirs.scale, theirs.sub_policies):
            return name
    raise ValueError(f"torchvision cannot read levels on the {policy.scale!r} scale")


def _check_exportable(policy: "Policy") -> None:
    known = [op for op in (*TORCHVISION_OPS, *PHOTO_OPS) if not OPS[op].own]
    if missing := [op for op in policy.op_usage() if op not in known]:
        raise ValueError(
            f"torchvision has no policy op {', '.join(missing)}; "
            "search without it, or apply this policy with augkit.AutoAugment"
        )
    if (policy.crop or policy.cutout) and not policy.size:
        raise ValueError("torchvision counts crop and cutout in pixels, so the policy needs a size")


def _before(policy: "Policy") -> list[str]:
    stages = []
    if policy.size:
        height, width = policy.size
        if height == width:  # as datasets are loaded: scaled, then cut to the middle square
            stages += [f"v2.Resize({height}),", f"v2.CenterCrop({height}),"]
        else:
            stages.append(f"v2.Resize({policy.size}),")
        pad_y, pad_x = crop_padding(policy.crop, *policy.size)
        if pad_y or pad_x:
            padding = f"padding=({pad_x}, {pad_y}), fill={policy.fill}"
            stages.append(f"v2.RandomCrop({policy.size}, {padding}),")
    if policy.flip:
        stages.append("v2.RandomHorizontalFlip(),")
    return stages


def _cutout(policy: "Policy") -> list[str]:
    """RandomErasing keeps its box inside the image, so a margin lets it hang over the edge."""
    if not policy.size or not (side := cutout_side(policy.cutout, *policy.size)):
        return []
    height, width = policy.size
    before, after = side // 2, (side - 1) // 2
    share = f"{side**2} / {(height + side - 1) * (width + side - 1)}"
    return [
        f"v2.Pad({[before, before, after, after]}),  # Cutout: a box that may cross the edge",
        f"v2.RandomErasing(p=1, scale=({share}, {share}), ratio=(1, 1), value={policy.fill}),",
        f"v2.Pad({[-before, -before, -after, -after]}),",
    ]


def _step(step: "Step") -> str:
    return f'("{step.op}", {step.probability}, {None if step.op in WITHOUT_LEVEL else step.level})'


def _indent(lines: list[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)
