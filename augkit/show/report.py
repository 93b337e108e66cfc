"""The report.html of a search or an evolution: one file, with its pictures inside."""

from typing import Any

import jinja2
import torch

from augkit._data import Dataset
from augkit._run import wording
from augkit._run.results import Result
from augkit._util.files import write_text
from augkit.patchmix import PatchMix
from augkit.policy import AutoAugment
from augkit.show.charts import bars, generation_curves, search_curves
from augkit.show.images import Tiles, labelled, one_of_each, tiles_html
from augkit.show.views import guide_view
from augkit.verdicts import format_difference, format_interval

MOST_IMAGES, MOST_PAIRS, DRAWS = 8, 40, 3


def render(template: str, **values: Any) -> str:
    """Fill a template. Every value is escaped, unless the template marks it as our own HTML."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("augkit.show"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "interval": format_interval,
        "difference": format_difference,
        "tiles": tiles_html,
    }
    return pages.get_template(template).render(**values)


def write_run_report(result: Result, data: Dataset) -> None:
    examples = one_of_each(data.train, MOST_IMAGES)
    names = [data.class_names[label] for label in examples.labels]
    generator = torch.Generator().manual_seed(0)
    before = list(zip(names, examples.images, strict=True))
    after: list[Tiles]
    parts: dict[str, Any]
    if result["command"] == "search":
        policy = result.policy
        augment = AutoAugment(policy)
        draws = [augment(examples.images, generator=generator) for _ in range(DRAWS)]
        after = [list(zip(names, images, strict=True)) for images in draws]
        usage = {op: 100 * share for op, share in policy.op_usage().items()}
        parts = {
            "policy": policy,
            "usage": bars({"": usage}, "images that the op reaches (%)"),
            "curves": search_curves({"search": result.history}),
        }
    else:
        guide = result.guide
        mix = PatchMix(data.num_classes, guide=guide)
        draws = [mix(examples.images, examples.labels, generator=generator) for _ in range(DRAWS)]
        after = [labelled(images, soft, data.class_names) for images, soft in draws]
        parts = {
            "guide": guide,
            "mixes": guide_view(guide, data, MOST_PAIRS),
            "curves": generation_curves(result.history),
        }
    page = render(
        "run.html", run=result.summary, wording=wording, before=before, after=after, **parts
    )
    write_text(result.out / "report.html", page)
