import numpy as np
import pytest
import torch

import augkit


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that neither worker ends up waiting for one."""
    longest = ("test_course", "test_install", "test_jupyterlab", "test_ray")
    items.sort(key=lambda item: item.path.stem not in longest)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a real GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], scope="session")
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AUGKIT_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def arrays():
    """Three classes of noisy 16 px images. The class is the row that a bright bar lies in."""
    rng, found = np.random.default_rng(0), {"class_names": np.array(["top", "middle", "bottom"])}
    for split, count in [("train", 96), ("val", 120), ("test", 60)]:
        labels = np.arange(count) % 3
        images = rng.integers(0, 100, (count, 16, 16, 3), dtype=np.uint8)
        for image, label in zip(images, labels, strict=True):
            image[2 + 5 * label : 4 + 5 * label, :, label] = 255
        found |= {f"x_{split}": images, f"y_{split}": labels}
    return found


@pytest.fixture(scope="session")
def data(arrays):
    return augkit.load_dataset(arrays)


@pytest.fixture(scope="session")
def npz(arrays, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "bars.npz"
    np.savez(path, **arrays)
    return str(path)
