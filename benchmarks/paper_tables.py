"""The tables of docs/results.md that set our records beside the papers."""

from statistics import fmean

from timing import markdown

from augkit.course.claims import by_seed, claims, lead, record
from augkit.verdicts import format_difference, format_interval

# A case, the paper's test error with WRN-28-10, and our records of that case.
ERRORS = [
    ("Reduced CIFAR-10, no policy", "18.84", "wrn-none large-none large-none-90 large-none-240"),
    (
        "Reduced CIFAR-10, Cutout",
        "16.50",
        "wrn-cutout large-cutout large-cutout-90 large-cutout-240",
    ),
    (
        "Reduced CIFAR-10, found policy and Cutout",
        "14.13",
        "wrn-found large-found large-found-90 large-found-240",
    ),
    ("Full CIFAR-10, no policy", "3.87", "full-none full-none-14"),
    ("Full CIFAR-10, found policy", "2.68", "full-found full-found-14"),
    ("Reduced SVHN, no policy", "13.21", "svhn-none"),
    ("Reduced SVHN, Cutout", "32.5", "svhn-cutout"),
    ("Reduced SVHN, found policy", "8.15", "svhn-found"),
]
# The same for Guided PatchMix's gain. Each name stands for NAME-guided and NAME-none.
GAINS = [("CIFAR-10", "1.91", "full large cifar10"), ("CIFAR-100", "5.31", "cifar100 hundred")]
# What is trained, the paper's figure, the model and side that time it, and the images it sees.
PAPER_SCALE = [
    ("Reduced CIFAR-10, WRN-28-10", "14.13 % error", "wrn-28-10 32", 200 * 4000),
    ("CIFAR-10, WRN-40-2", "3.7 % error", "wrn-40-2 32", 200 * 50_000),
    ("CIFAR-10 and -100, WRN-28-10", "2.68 and 17.09 % error", "wrn-28-10 32", 200 * 50_000),
    ("Full SVHN, WRN-28-10", "1.07 % error", "wrn-28-10 32", 200 * 604_388),
    ("Tiny ImageNet, WRN-28-10", "PatchMix +3.52", "wrn-28-10 64", 200 * 100_000),
    ("ImageNet, ResNet-50", "PatchMix +1.16", "resnet50 224", 200 * 1_281_167),
    ("15,000 children, WRN-40-2", "5,000 GPU hours", "wrn-40-2 32", 15_000 * 120 * 4000),
]


def conditions(name: str) -> str:
    run = record(name)
    sizes = f"{run['steps']:,} steps on {run['images']['train']:,} images"
    return f"`{run['settings']['model']}`, {sizes} ({len(run['seeds'])})"


def best_schedules(names: list[str]) -> list[str]:
    """For each net, the record that validates best. Without validation images, the longest."""
    ranked = sorted(
        filter(record, names),
        key=lambda x: (fmean(by_seed(f"{x}:val_accuracy") or [0]), record(x)["steps"]),
    )
    return list({record(name)["settings"]["model"]: name for name in ranked}.values())


def papers() -> str:
    rows = []
    for case, paper, names in ERRORS:
        ours = [
            [format_interval([1 - x for x in by_seed(name)]), conditions(name)]
            for name in best_schedules(names.split())
        ]
        rows += [[case, paper, *cells] for cells in ours or [["not run", ""]]]
    for case, paper, groups in GAINS:
        ours = [
            [format_difference(lead(f"{x}-guided", f"{x}-none")), conditions(f"{x}-guided")]
            for x in groups.split()
            if record(f"{x}-guided") and record(f"{x}-none")
        ]
        label = f"{case}: Guided PatchMix's gain, in points"
        rows += [[label, f"+{paper}", *cells] for cells in ours or [["not run", ""]]]
    return markdown(["Test error, %", "The paper", "Ours", "Our net (seeds)"], rows)


def verdicts() -> str:
    """Each claim, and under it each of its comparisons."""
    rows = []
    for claim in claims().values():
        title = f"**{claim.title}** (`{claim.name}`)"
        rows += [[title, "", f"**{claim.verdict}**"], *claim.evidence().rows]
    return markdown(["Claim, and what should be above zero", "Points", "Verdict"], rows)


def reasons() -> str:
    return "\n".join(f"- `{x.name}`: {x.reason}" for x in claims().values() if x.reason)


def costs() -> str:
    def cost(device: str, model: str, images: int) -> str:
        if not (speed := record(f"{device}-throughput").get(model)):
            return "not measured"
        hours = images / speed / 3600
        unit = "years" if hours > 2 * 8766 else "days" if hours > 48 else "hours"
        amount = hours / {"years": 8766, "days": 24, "hours": 1}[unit]
        return f"{float(format(amount, '.2g')):g} {unit}"

    rows = [
        [label, paper, *(cost(device, *job) for device in ("cpu", "gpu"))]
        for label, paper, *job in PAPER_SCALE
    ]
    return markdown(["Training", "The paper", "Estimate: 2 CPU cores", "One GPU"], rows)
