"""The images that ship with the package."""

from PIL import Image

from augkit._util.files import bundled

SAMPLE = "fashion-sample"


def gallery() -> dict[str, Image.Image]:
    """A few small colour photos, by name, to show what an augmentation does."""
    paths = sorted((bundled("data") / "gallery").glob("*.png"))
    return {path.stem: Image.open(path).convert("RGB") for path in paths}
