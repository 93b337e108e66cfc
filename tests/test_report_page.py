"""A run's report in a browser, on a phone's screen."""

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from test_jupyterlab import CHROMIUM, OFFLINE

import augkit

NAMES = ["Geschwindigkeitsbegrenzungsaufhebungszeichen", "<b>two words</b>", "1,234,567"]
BROKEN_WORDS = r"""() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[\w.,]+/g)) {
    const range = document.createRange();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
  }
  return broken;
}"""


@pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")
@pytest.mark.parametrize("command", ["search", "evolve", "train"])
def test_at_390_px_nothing_breaks_and_the_code_runs(command, arrays, tmp_path):
    data = arrays | {"class_names": np.array(NAMES)}
    data["y_test"] = np.concatenate([np.roll(arrays["y_test"][:3], 1), arrays["y_test"][3:]])
    how = {"preset": "smoke", "verdict": True, "seeds": 2, "epochs": 10, "flip": False}
    result = getattr(augkit, command)(data, tmp_path / "my run", **how)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((result.out / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.locator("h2").first.inner_text() == "What to do"
        assert page.locator("img[alt*='said']").count() == 3
        if result.verdict:
            assert page.locator("tr.use").inner_text().startswith(result.verdict["use"])
        names = {}
        for block in page.locator("pre.code").all_inner_texts()[1:]:
            exec(block, names)
    assert not names["model"].training
