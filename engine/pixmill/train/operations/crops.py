"""The operations that crop, pad and resize. A size is a width and a height."""

from dataclasses import dataclass

import numpy as np

from pixmill.base.arrays import Floats, Hashes, Ints
from pixmill.base.errors import UsageError
from pixmill.imaging.geometry import covering_sizes
from pixmill.settings.recipe import Size
from pixmill.train.operations.draws import ONE, Distribution, OneOf, uniforms
from pixmill.train.steps import BORDERS, FILTERS, Kind, steps_of

_TRIES = 10


@dataclass(frozen=True)
class Border:
    """How the pixels outside an image are filled."""

    mode: str = "constant"
    fill: int = 0

    def windows(self, corners: Floats | Ints, sides: Ints | Size, sizes: Ints) -> Ints:
        """Return the steps that cut `sides` out of images of `sizes`, at these (n, 2) corners."""
        _check_not_empty(sides, sizes)
        x, y = corners.T
        return steps_of(Kind.WINDOW, x, y, fill=self.fill, mode=BORDERS.index(self.mode), size=sides)[:, None]


@dataclass(frozen=True)
class RandomResizedCrop:
    """A random share of the area at a random ratio, resized with one of `filters`."""

    size: Size
    areas: tuple[float, float]
    ratios: tuple[float, float]
    filters: tuple[str, ...]

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        boxes = random_boxes(sizes, draws, self.areas, self.ratios).astype(np.int64)
        windows = Border().windows(boxes[:, :2], boxes[:, 2:] - boxes[:, :2], sizes)
        return np.concatenate([windows, _resizes(self.size, self.filters, draws, sizes)], axis=1)


@dataclass(frozen=True)
class Resize:
    """A resize to one size, whatever the image's ratio."""

    size: Size
    filter: str

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        return _resizes(self.size, (self.filter,), draws, sizes)


@dataclass(frozen=True)
class ResizeShorter:
    """A resize of the shorter side to `side`, unless the longer one would then pass `longest`."""

    side: int | None
    longest: int | None
    filter: str

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        short, long = sizes.min(axis=1), sizes.max(axis=1)
        if self.side is not None:
            short, long = np.full_like(short, self.side), self.side * long // short
        if self.longest is not None:
            shrinks = (long > self.longest) | (self.side is None)
            short, long = np.where(shrinks, self.longest * short // long, short), np.where(shrinks, self.longest, long)
        sides = np.where(sizes[:, 0] <= sizes[:, 1], [short, long], [long, short]).T
        return _resizes(sides, (self.filter,), draws, sizes)


@dataclass(frozen=True)
class ResizeToCover:
    """A resize that keeps the ratio, after which `size` is `fraction` of the tighter side."""

    size: Size
    fraction: float
    filter: str

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        return _resizes(covering_sizes(sizes, self.size, self.fraction), (self.filter,), draws, sizes)


@dataclass(frozen=True)
class ResizeKeepingRatio:
    """A resize that covers `size` if `longest` is 0 and fits inside it if 1, with a random zoom and stretch."""

    size: Size
    longest: float
    filters: tuple[str, ...]
    zoom: Distribution = ONE
    stretch: Distribution = ONE
    """Multiplies the width and divides the height."""

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        ratios = sizes / self.size
        ratio = ratios.max(axis=1) * self.longest + ratios.min(axis=1) * (1 - self.longest)
        zoom, stretch = self.zoom.draw(draws, "zoom"), self.stretch.draw(draws, "stretch")
        sides = np.rint(sizes.T * np.array([zoom * stretch, zoom / stretch]) / ratio).T.astype(np.int64)
        return _resizes(sides, self.filters, draws, sizes)


@dataclass(frozen=True)
class CentreCrop:
    """The centre of the image, which is padded evenly where it is too small."""

    size: Size
    border: Border = Border()

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        halves = (sizes - self.size) / 2
        return self.border.windows(np.where(halves < 0, np.ceil(halves), np.rint(halves)), self.size, sizes)


@dataclass(frozen=True)
class Pad:
    """Padding on the left, top, right and bottom. A negative amount crops."""

    amounts: tuple[int, int, int, int]
    border: Border = Border()

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        before, after = np.reshape(self.amounts, (2, 2))
        return self.border.windows(np.broadcast_to(-before, sizes.shape), sizes + before + after, sizes)


@dataclass(frozen=True)
class RandomCrop:
    """A crop at a random place in the padded image."""

    size: Size
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    pads_if_needed: bool = False
    """Whether an image that is too small lies at a random place inside the crop. Otherwise it is an error."""
    border: Border = Border()

    def draw(self, draws: Hashes, sizes: Ints) -> Ints:
        before, after = np.reshape(self.padding, (2, 2))
        room = sizes + before + after - self.size
        if not self.pads_if_needed and len(small := sizes[(room < 0).any(axis=1)]):
            raise UsageError(
                f"RandomCrop cannot cut {_shown(self.size)} out of an image of {_shown(small[0])}; "
                "resize it first, or pass pad_if_needed=True"
            )
        places = np.floor(uniforms(draws, "crop place", 2).T * (abs(room) + 1))
        return self.border.windows(np.sign(room) * places - before, self.size, sizes)


def random_boxes(sizes: Ints, draws: Hashes, areas: tuple[float, float], ratios: tuple[float, float]) -> Floats:
    """Return the first of ten tries that fits, or else the centre at the nearest allowed ratio, as torchvision does."""
    widths, heights = sizes.T.astype(np.float64)
    area = widths * heights * (areas[0] + (areas[1] - areas[0]) * uniforms(draws, "crop area", _TRIES))
    ratio = ratios[0] * (ratios[1] / ratios[0]) ** uniforms(draws, "crop ratio", _TRIES)
    tries = np.rint([np.sqrt(area * ratio), np.sqrt(area / ratio)])
    fits = ((tries > 0) & (tries <= sizes.T[:, None])).all(axis=0)
    nearest = np.rint([np.minimum(widths, heights * ratios[1]), np.minimum(heights, widths / ratios[0])]).clip(1)
    found = fits.any(axis=0)
    sides = np.where(found, tries[:, fits.argmax(axis=0), np.arange(len(draws))], nearest)
    room = sizes.T - sides
    corners = np.floor(np.where(found, uniforms(draws, "crop place", 2) * (room + 1), room / 2))
    return np.column_stack([*corners, *(corners + sides)])


def _resizes(sides: Ints | Size, filters: tuple[str, ...], draws: Hashes, sizes: Ints) -> Ints:
    _check_not_empty(sides, sizes)
    modes = tuple(map(FILTERS.index, filters))
    picked = OneOf(modes).draw(draws, "filter") if len(modes) > 1 else np.full(len(draws), modes[0])
    return steps_of(Kind.RESIZE, mode=picked, size=sides)[:, None]


def _check_not_empty(sides: Ints | Size, sizes: Ints) -> None:
    if np.min(sides) < 1:
        sides = np.broadcast_to(sides, sizes.shape)
        first = sides.min(axis=1).argmin()
        raise UsageError(
            f"the transform takes an image of {_shown(sizes[first])} to {_shown(sides[first])}, which has no pixels; "
            "change its sizes, or leave that image out"
        )


def _shown(size: Ints | Size) -> str:
    return f"{size[0]}x{size[1]}"
