"""The boxes of crops, against torchvision's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pixmill.base.hashing import draw
from pixmill.imaging.geometry import centre_boxes
from pixmill.train.operations.crops import random_boxes

RATIOS = (3 / 4, 4 / 3)
sides = st.integers(1, 9000)


def drawn(size, count, areas=(0.08, 1), ratios=RATIOS):
    """Left, top, width and height."""
    boxes = random_boxes(np.tile(size, (count, 1)), draw(np.arange(count), "test"), areas, ratios)
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def distance(ours, theirs):
    """Kolmogorov and Smirnov's."""
    values = np.union1d(ours, theirs)
    shares = [np.searchsorted(np.sort(each), values, "right") / len(each) for each in (ours, theirs)]
    return abs(shares[0] - shares[1]).max()


@pytest.mark.parametrize(
    ("size", "areas", "ratios"),
    [((500, 375), (0.08, 1), RATIOS), ((60, 400), (0.08, 1), RATIOS), ((5, 4), (0.05, 0.4), (0.5, 3))],
)
def test_random_boxes_have_torchvisions_distribution(size, areas, ratios):
    torch, transforms = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms")
    torch.manual_seed(0)
    image = Image.new("L", size)
    theirs = np.array([transforms.RandomResizedCrop.get_params(image, areas, ratios) for _ in range(3000)])

    def measures(left, top, width, height):
        return left, top, width, height, width * height, width / height, left + width, top + height, left - top

    for pair in zip(measures(*drawn(size, 30000, areas, ratios).T), measures(*theirs.T[[1, 0, 3, 2]]), strict=True):
        assert distance(*pair) < 0.037  # Equal distributions pass 999 times in 1,000.


@pytest.mark.parametrize("size", [(1001, 30), (31, 1000), (75, 74)])
def test_where_no_try_fits_the_box_is_torchvisions(size):
    transforms = pytest.importorskip("torchvision.transforms")
    top, left, height, width = transforms.RandomResizedCrop.get_params(Image.new("L", size), (2, 3), RATIOS)
    assert drawn(size, 1, (2, 3)).tolist() == [[left, top, width, height]]


@given(sides, sides, st.sampled_from([RATIOS, (0.01, 0.01), (100, 100)]), st.integers(1, 300), st.integers(1, 300))
def test_every_box_has_pixels_and_lies_in_its_image(width, height, ratios, across, down):
    sizes = np.tile((width, height), (20, 1))
    random = random_boxes(sizes, draw(np.arange(20), "test"), (0.0001, 1), ratios)
    for boxes in (random, centre_boxes(sizes, (across, down), 1), centre_boxes(sizes, (across, down), 0.875)):
        assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] > boxes[:, :2]).all() and (boxes[:, 2:] <= sizes).all()


@pytest.mark.parametrize(("side", "fraction", "resized"), [(224, 0.875, 256), (224, 224 / 232, 232), (33, 0.9, 36)])
def test_a_centre_box_gives_the_pixels_of_resize_and_centre_crop(side, fraction, resized):
    transforms = pytest.importorskip("torchvision.transforms")
    chance, theirs = np.random.default_rng(0), [transforms.Resize(resized), transforms.CenterCrop(side)]
    for width, height in [(500, 375), (333, 500), (257, 256), (259, 256), *chance.integers(20, 400, (12, 2))]:
        image = Image.fromarray(chance.integers(0, 256, (height, width), np.uint8))
        (box,) = centre_boxes(np.array([[width, height]]), (side, side), fraction).tolist()
        ours = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box), int)
        assert abs(ours - np.asarray(transforms.Compose(theirs)(image))).max() <= 1
