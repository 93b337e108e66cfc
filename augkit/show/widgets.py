"""Controls around the functions in `views`. They use only what ipywidgets 7.7 and 8 share."""

import html
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets as widgets
from IPython.display import HTML, display

from augkit.guide import Mask
from augkit.show.images import Tiles, tiles_html
from augkit.show.style import BLUE, Picture
from augkit.show.views import Odds


def control(name: str, options: Sequence) -> widgets.Widget:
    """A menu for words, a slider for numbers."""
    if isinstance(options[0], str):
        return widgets.Dropdown(options=options, description=name)
    unshrunk = widgets.Layout(flex="none")  # in a narrow window it would lose its track
    return widgets.SelectionSlider(options=options, description=name, layout=unshrunk)


def redrawn(inputs: Sequence[widgets.Widget], draw: Callable[[], str]) -> widgets.HTML:
    """A panel that is drawn again whenever one of the inputs changes."""
    panel = widgets.HTML(draw())
    for one in inputs:
        one.observe(lambda _: setattr(panel, "value", draw()), "value")
    return panel


def explore(
    view: Callable[..., Any], as_html: Callable[[Any], str] = tiles_html, **options: Sequence
) -> widgets.VBox:
    """One control for each keyword, above what `view` makes of their values."""
    controls = {name: control(name, values) for name, values in options.items()}
    inputs = list(controls.values())
    panel = redrawn(inputs, lambda: as_html(view(**{k: c.value for k, c in controls.items()})))
    return widgets.VBox([widgets.HBox(inputs, layout=widgets.Layout(flex_flow="row wrap")), panel])


def flipbook(view: Callable[[Any], Picture], name: str, values: Sequence) -> widgets.VBox:
    """A slider over figures. matplotlib is too slow to follow a hand, so all are drawn first."""
    pages = {value: f'<img alt="{name} {value}" src="{view(value).uri()}">' for value in values}
    return explore(lambda **chosen: pages[chosen[name]], str, **{name: values})


def mask_editor(view: Callable[[Mask], Tiles], start: Mask) -> widgets.HBox:
    """One button for each cell of a mask, beside what `view` makes of that mask."""
    layout = widgets.Layout(width="32px", height="32px", padding="0", margin="1px")
    rows = [[widgets.ToggleButton(bool(cell), layout=layout) for cell in row] for row in start]
    buttons = [button for row in rows for button in row]

    def draw() -> str:
        for button in buttons:
            button.description = str(int(button.value))
        return tiles_html(view(tuple(tuple(int(cell.value) for cell in row) for row in rows)))

    return widgets.HBox([widgets.VBox([widgets.HBox(row) for row in rows]), redrawn(buttons, draw)])


def titled_html(view: tuple[str, Tiles]) -> str:
    return f"<b>{html.escape(view[0])}</b><br>{tiles_html(view[1], 84)}"


def odds_html(odds: Odds) -> str:
    caption, options = odds
    rows = [
        f'<div style="line-height:16px"><span style="display:inline-block;width:8em">'
        f'{html.escape(option)}</span><span style="display:inline-block;height:10px;'
        f'width:{500 * p:.0f}px;background:{BLUE}"></span> {p:.1%}</div>'
        for option, p in options.items()
    ]
    return f'<div style="height:300px"><b>{html.escape(caption)}</b>{"".join(rows)}</div>'


@contextmanager
def live(draw: Callable[[Any], Picture], seconds: float = 5) -> Iterator[Callable[[Any], None]]:
    """Yield a `watch` that keeps one figure up to date. The figure goes when the work is done."""
    handle, drawn = display(HTML(""), display_id=True), time.monotonic()

    def watch(history: Any) -> None:
        nonlocal drawn
        if time.monotonic() - drawn >= seconds:
            handle.update(draw(history))
            drawn = time.monotonic()

    yield watch
    handle.update(HTML(""))
