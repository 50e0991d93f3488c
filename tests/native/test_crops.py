"""The crop kernel itself, where nothing falls back to Pillow."""

import io
from functools import partial

import numpy as np
import PIL
import pytest
from PIL import Image, ImageOps

from native.pictures import HARD, UPRIGHT, dithering, encode, photo, psnr, resampled

kernels = pytest.importorskip("pixmill.native._images")
NO_LIMIT = 1 << 40


def crop(data, boxes, sizes, index=b"", isolate=True, channels=3, decoder=None, filter="bilinear"):
    """One view for each box, or None where the kernel declines."""
    outs = [np.full((1, channels, height, width), 7, np.uint8) for width, height in sizes]
    views = tuple((np.array([box], np.float32), out) for box, out in zip(boxes, outs, strict=True))
    arrays = np.frombuffer(data, np.uint8), np.frombuffer(index, np.uint8), np.array([[0, len(data), 0, len(index)]])
    done = (decoder or kernels.Decoder()).crop_encoded(*arrays, views, isolate, True, NO_LIMIT, filter)
    return [out[0] for out in outs] if done[0] else None


def index_of(data):
    return kernels.Decoder().survey(data, NO_LIMIT)[2]


def pillow_crop(image, box, size, isolate=True, filter="bilinear"):
    resampling = Image.Resampling[filter.upper()]
    small = image.crop(box).resize(size, resampling) if isolate else image.resize(size, resampling, box)
    return np.atleast_3d(small).transpose(2, 0, 1)


def random_views(seed, size, count, isolate=True):
    """The whole image, its last pixel, and then any boxes; each is shrunk or enlarged."""
    rng = np.random.default_rng(seed)
    boxes = [(0, 0, *size), (size[0] - 1, size[1] - 1, *size)]
    while len(boxes) < count:
        corners = rng.integers(0, np.add(size, 1), (2, 2)) if isolate else rng.uniform(0, size, (2, 2))
        if np.ptp(corners, axis=0).min() >= 1:
            boxes.append(tuple(np.sort(corners, axis=0).ravel().tolist()))
    return boxes, [(32, 24), *(tuple(rng.integers(1, 100, 2).tolist()) for _ in boxes[1:])]


def farthest(ours, theirs):
    return np.abs(ours.astype(int) - theirs).max()


def coded(sampling, **options):
    image = photo(203, 149, grain=14)
    if sampling == "grey":
        return encode(image.convert("L"), quality=92, **options)
    if sampling == "4:4:0":
        return resampled(encode(image.crop((0, 0, 192, 144)), quality=92, subsampling=1, **options), 1, 2)
    return encode(image, quality=92, subsampling=sampling, **options)


@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:4:0", "4:2:0", "grey"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimize": True, "restart_marker_blocks": 5},
        {"restart_marker_blocks": 1},
        {"restart_marker_rows": 2},
        {"progressive": True},
        {"progressive": True, "restart_marker_blocks": 7},
    ],
    ids=str,
)
@pytest.mark.parametrize("isolate", [True, False])
def test_a_crop_is_pillows_whatever_the_index_the_other_views_and_the_instructions(sampling, options, isolate):
    data = coded(sampling, **options)
    image, index, decoder = Image.open(io.BytesIO(data)).convert("RGB"), index_of(data), kernels.Decoder()
    assert bool(index) != ("progressive" in options)
    assert len(index) <= 0.05 * len(data)
    boxes, sizes = random_views(len(data), image.size, 12, isolate)
    together = crop(data, boxes, sizes, index, isolate)
    portable = crop(data, boxes, sizes, index, isolate, decoder=kernels.Decoder(portable=True))
    for box, size, ours, plain in zip(boxes, sizes, together, portable, strict=True):
        assert farthest(ours, pillow_crop(image, box, size, isolate)) <= 2
        assert farthest(ours, plain) <= 1
        for own in (index, b""):
            assert np.array_equal(crop(data, [box], [size], own, isolate, decoder=decoder)[0], ours)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("isolate", [True, False])
def test_boxes_lie_in_the_upright_image(orientation, isolate):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = coded("4:2:0", exif=exif)
    image = Image.open(io.BytesIO(data)).transpose(UPRIGHT[orientation])
    boxes, sizes = random_views(orientation, image.size, 10, isolate)
    for box, size in zip(boxes, sizes, strict=True):
        (ours,) = crop(data, [box], [size], index_of(data), isolate)
        assert farthest(ours, pillow_crop(image, box, size, isolate)) <= 2


@pytest.mark.parametrize("picture", HARD, ids=lambda picture: picture.__name__)
@pytest.mark.parametrize(("subsampling", "quality", "channels"), [(0, 100, 3), (2, 60, 3), (2, 90, 1)])
def test_hard_pictures_keep_their_clipping_at_any_reduction(picture, subsampling, quality, channels):
    data = encode(picture(400, 304), subsampling=subsampling, quality=quality)
    image = Image.open(io.BytesIO(data)).convert("RGB" if channels == 3 else "L")
    boxes = [(3, 5, 396, 301)] * 4 + [(101, 33, 150, 80)]
    sizes = [(224, 224), (96, 96), (48, 40), (20, 16), (224, 224)]
    for box, size, ours in zip(boxes, sizes, crop(data, boxes, sizes, index_of(data), channels=channels), strict=True):
        assert psnr(ours, pillow_crop(image, box, size)) > 45


LARGE_BOXES = [(0, 0, 1003, 901), (130, 170, 1003, 901), (64, 32, 864, 800), (35, 51, 900, 700)]


@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": 2},
        {"subsampling": 0, "restart_marker_blocks": 1},
        {"subsampling": 1, "restart_marker_blocks": 55, "optimize": True},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("orientation", "isolate", "channels", "filter"),
    [(1, True, 3, "bilinear"), (3, False, 1, "bilinear"), (6, True, 3, "bicubic")],
)
def test_large_crops_skip_the_full_size_pixels_whatever_the_index_and_the_other_views(
    options, orientation, isolate, channels, filter
):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(photo(*(1003, 901)[:: -1 if orientation > 4 else 1]), quality=85, exif=exif, **options)
    image, index = ImageOps.exif_transpose(Image.open(io.BytesIO(data))), index_of(data)
    image, boxes = image.convert("RGB" if channels == 3 else "L"), [*LARGE_BOXES, (5, 5, 300, 200)]
    own_crop = partial(crop, data, isolate=isolate, channels=channels, decoder=kernels.Decoder(), filter=filter)
    for box, ours in zip(boxes, own_crop(boxes, [(96, 80)] * len(boxes), index), strict=True):
        decibels = psnr(ours, pillow_crop(image, box, (96, 80), isolate, filter))
        assert decibels > 49
        assert box not in LARGE_BOXES or decibels < 62, "it came from full-size pixels"
        for own in (index, b""):
            assert np.array_equal(own_crop([box], [(96, 80)], own)[0], ours)


@pytest.mark.parametrize("picture", HARD, ids=lambda picture: picture.__name__)
@pytest.mark.parametrize(("subsampling", "quality", "channels"), [(0, 100, 3), (2, 60, 3), (2, 90, 1)])
def test_large_crops_of_hard_pictures_keep_their_clipping(picture, subsampling, quality, channels):
    data = encode(picture(880, 720), subsampling=subsampling, quality=quality)
    image = Image.open(io.BytesIO(data)).convert("RGB" if channels == 3 else "L")
    box, sizes = (3, 5, 876, 717), [(224, 224), (96, 96), (20, 16)]
    for filter in ["bilinear", "bicubic"]:
        views = crop(data, [box] * 3, sizes, index_of(data), channels=channels, filter=filter)
        for size, ours in zip(sizes, views, strict=True):
            assert psnr(ours, pillow_crop(image, box, size, filter=filter)) > 45


@pytest.mark.skipif(int(PIL.__version__.partition(".")[0]) < 13, reason="the kernel follows the order of Pillow 13")
@pytest.mark.parametrize("filter", ["bicubic", "lanczos"])
@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize(("orientation", "progressive"), [(1, False), (1, True), (3, True), (6, False), (7, True)])
def test_a_filter_that_overshoots_clips_between_pillows_passes(filter, isolate, orientation, progressive):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(dithering(120, 90), subsampling=0, exif=exif, progressive=progressive)
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    boxes, sizes = random_views(orientation, image.size, 12, isolate)
    planes = np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1))[None]
    together = crop(data, boxes, sizes, index_of(data), isolate, filter=filter)
    for box, size, ours in zip(boxes, sizes, together, strict=True):
        theirs, out = pillow_crop(image, box, size, isolate, filter), np.empty_like(ours)
        assert farthest(ours, theirs) <= 3
        assert np.array_equal(crop(data, [box], [size], b"", isolate, filter=filter)[0], ours)
        views = ((np.float32([box]), out[None]),)
        assert kernels.Decoder().crop_pixels(planes, np.array([0]), views, isolate, filter) == b"\1"
        assert farthest(out, theirs) <= 2


def test_a_decoder_forgets_the_tables_of_earlier_files():
    files = [
        coded(sampling, **options)
        for options in [{}, {"optimize": True}, {"progressive": True}]
        for sampling in ["4:2:0", "4:4:4", "grey"]
    ]
    view, decoder = ([(9, 9, 190, 140)], [(48, 48)]), kernels.Decoder()
    known = [(data, index_of(data), crop(data, *view)[0]) for data in files]
    for number, indexed in np.random.default_rng(0).integers([len(files), 2], size=(100, 2)):
        data, index, right = known[number]
        assert np.array_equal(crop(data, *view, index if indexed else b"", decoder=decoder)[0], right)


def test_the_index_spares_the_entropy_pass_over_the_whole_scan():
    """With its checksum made for a damaged file, an index takes the kernel past damage that it would else find."""
    data = coded("4:4:4")
    box, size = [(120, 100, 200, 140)], [(32, 32)]
    at = len(data) // 4
    assert 0xFF not in data[at - 1 : at + 8]
    damaged = data[:at] + b"\xfe" * 8 + data[at + 8 :]
    assert crop(damaged, box, size) is None
    assert crop(damaged, box, size, index_of(data)) is None
    assert np.array_equal(crop(damaged, box, size, sealed(damaged, index_of(data)))[0], crop(data, box, size)[0])


def sealed(data, index):
    """The checksum as docs/kernel.md gives it."""

    def mix(state, word):
        state = (state ^ word) * 0x9E3779B1 & 0xFFFFFFFF
        return state ^ state >> 15

    state = 0
    for part in (data, index[5:]):
        whole, lanes = len(part) // 128 * 128, np.zeros(32, np.uint64)
        for words in np.frombuffer(part[:whole], "<u4").reshape(-1, 32):
            lanes = mix(lanes, words)
        for word in [len(part), *lanes.tolist(), *part[whole:]]:
            state = mix(state, word)
    return index[:1] + state.to_bytes(4, "little") + index[5:]


def test_a_damaged_or_foreign_index_changes_nothing():
    data = coded("4:2:0")
    index, boxes, sizes = index_of(data), [(50, 40, 190, 140)], [(48, 48)]
    assert index[0] == 1
    assert sealed(data, index) == index
    flipped = [index[:at] + bytes([index[at] ^ 1 << at % 8]) + index[at + 1 :] for at in range(len(index))]
    foreign = index_of(encode(photo(203, 149, seed=1, grain=14), quality=92))
    (right,), decoder = crop(data, boxes, sizes), kernels.Decoder()
    for wrong in [*flipped, foreign, index[:-8], index + bytes(8), index[:3], bytes(len(index))]:
        assert np.array_equal(crop(data, boxes, sizes, wrong, decoder=decoder)[0], right)


def test_an_index_that_points_past_the_scan_is_declined():
    data = coded("4:2:0")
    index = index_of(data)
    assert crop(data, [(50, 40, 190, 140)], [(48, 48)], sealed(data, index[:7].ljust(len(index), b"\xff"))) is None


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("size", [(131, 77), (5, 3)])
def test_crops_of_pixels_are_within_a_level_of_pillows(channels, isolate, portable, size):
    images = np.random.default_rng(0).integers(0, 256, (3, channels, *size[::-1]), np.uint8)
    images.flags.writeable = False
    boxes, sizes = random_views(1, size, 16, isolate)
    outs = [np.empty((2, channels, height, width), np.uint8) for width, height in sizes]
    views = tuple((np.array([box, box], np.float32), out) for box, out in zip(boxes, outs, strict=True))
    assert (
        kernels.Decoder(portable=portable).crop_pixels(images, np.array([2, 0]), views, isolate, "bilinear") == b"\1\1"
    )
    for position, row in enumerate([2, 0]):
        image = Image.merge("RGB" if channels == 3 else "L", [Image.fromarray(plane) for plane in images[row]])
        for box, own, out in zip(boxes, sizes, outs, strict=True):
            assert farthest(out[position], pillow_crop(image, box, own, isolate)) <= 1


@pytest.mark.parametrize("box", [(-1, 0, 9, 9), (0, 0, 204, 9), (5, 5, 5, 9), (0.5, 0, 9, 9), (np.nan, 0, 9, 9)])
def test_a_box_that_is_not_whole_pixels_of_the_image_is_declined(box):
    assert crop(coded("4:2:0"), [box], [(8, 8)]) is None


def test_rows_and_bounds_outside_their_arrays_are_declined():
    data, decoder = np.frombuffer(coded("grey"), np.uint8), kernels.Decoder()
    views = ((np.tile(np.float32([0, 0, 8, 8]), (3, 1)), np.empty((3, 1, 4, 4), np.uint8)),)
    bounds = np.array([[0, len(data), -5, 1 << 40], [0, len(data) + 1, 0, 0], [-1, len(data), 0, 0]])
    assert decoder.crop_encoded(data, data, bounds, views, True, True, NO_LIMIT, "box") == b"\1\0\0"
    assert decoder.crop_pixels(np.zeros((2, 1, 8, 8), np.uint8), np.array([1, 2, -1]), views, True, "box") == b"\1\0\0"


@pytest.mark.parametrize(
    ("boxes", "out"),
    [
        (np.zeros((2, 4), np.float32), np.zeros((1, 3, 4, 4), np.uint8)),
        (np.zeros((1, 4), np.int32), np.zeros((1, 3, 4, 4), np.uint8)),
        (np.zeros((1, 4), np.float32), np.zeros((0, 3, 4, 4), np.uint8)),
        (np.zeros((1, 4), np.float32), np.zeros((1, 1, 4, 4), np.uint8)),
        (np.zeros((1, 4), np.float32), np.zeros((1, 3, 0, 4), np.uint8)),
        (np.zeros((1, 4), np.float32), np.zeros((1, 3, 4, 8), np.uint8)[..., ::2]),
    ],
)
def test_arrays_that_do_not_fit_are_refused(boxes, out):
    with pytest.raises(ValueError, match=r"must be|contiguous"):
        kernels.Decoder().crop_pixels(np.zeros((1, 3, 8, 8), np.uint8), np.array([0]), ((boxes, out),), True, "box")
