"""A loader state that a release saved in a checkpoint resumes with the same batches."""

import pytest

from pixmill import native
from released import cases


# Without the kernel, OpenCV paints a mosaic, with other pixels.
@pytest.mark.each_case([name for name in cases.LOADERS if name != "mosaic" or native.load()])
def test_a_saved_state_resumes_with_the_same_batches(root, expected, name):
    loader, saved = cases.LOADERS[name](root), expected["loaders"][name]
    loader.load_state_dict(saved["state"])
    assert loader.state_dict().items() >= saved["state"].items()
    assert cases.batches(loader) == saved["batches"]
