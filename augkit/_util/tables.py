"""A small table for terminals and notebooks, in which every cell stays text."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

CELL = "text-align:left;padding:.2em .7em"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    def __repr__(self) -> str:
        lines = [list(map(str, row)) for row in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        texts = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([self.caption, *texts] if self.caption else texts)

    def _repr_html_(self) -> str:
        def line(row: Iterable[object], tag: str) -> str:
            cells = (f'<{tag} style="{CELL}">{html.escape(str(x))}</{tag}>' for x in row)
            return f"<tr>{''.join(cells)}</tr>"

        body = line(self.header, "th") + "".join(line(row, "td") for row in self.rows)
        caption = f"<caption>{html.escape(self.caption)}</caption>" if self.caption else ""
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{body}</table>'
