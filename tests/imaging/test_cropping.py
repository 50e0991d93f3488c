import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps

from native.pictures import photo, resampled
from pixmill import native
from pixmill.base.faults import Rejected
from pixmill.base.ragged import Ragged
from pixmill.imaging.cropping import crop_encoded, crop_pixels, survey
from pixmill.settings.recipe import Recipe

RECIPE = Recipe(sizes=((32, 32),))
needs_kernel = pytest.mark.skipif(native.load() is None, reason="the kernels are not built")


def scene(seed, size=(157, 118), colours=(1, 1, 1)):
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (9, 12, 3), np.uint8)).resize(size, Image.BICUBIC)
    pixels = (np.asarray(coarse) + rng.normal(0, 15, (*size[::-1], 1))) * colours
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode(image, format="JPEG", orientation=1, **options):
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    image.save(buffer, format, exif=exif, **options)
    return buffer.getvalue()


def ragged(items):
    return Ragged.of_counts(np.frombuffer(b"".join(items), np.uint8), np.array([len(item) for item in items]))


def blank_views(count, channels=3, views=2):
    boxes = np.array([[3 + i, 2 * i, 90 + i, 100] for i in range(count)], float)
    return [(boxes + view, np.zeros((count, channels, 20 + view, 32), np.uint8)) for view in range(views)]


def assert_pillows(images, views, isolate, levels, filter="bilinear"):
    for boxes, out in views:
        for image, box, ours in zip(images, boxes.tolist(), out, strict=True):
            part, within = (image.crop(box), None) if isolate else (image, box)
            small = part.resize(ours.shape[:0:-1], Image.Resampling[filter.upper()], within)
            theirs = np.atleast_3d(small).transpose(2, 0, 1)
            assert np.abs(ours.astype(int) - theirs).max() <= levels


@pytest.mark.parametrize("changes", [{}, {"gray": True}, {"exif": False}, {"exact": True}], ids=str)
@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
def test_every_format_in_a_batch_has_the_same_geometry(changes, isolate, filter):
    recipe = replace(RECIPE, **changes)
    files = [
        encode(scene(0), orientation=6),
        encode(scene(1), "PNG", orientation=3),
        encode(scene(2).convert("CMYK")),
        encode(scene(3).convert("L")),
        encode(scene(4), progressive=True),
        resampled(encode(scene(5, (160, 256)), subsampling=2), 4, 1),
    ]
    indexes = ragged([found.index if (found := survey(data, recipe)) else b"" for data in files])
    chosen = np.array([4, 0, 1, 0, 3, 5, 2], np.uint32)
    views = blank_views(len(chosen), recipe.channels, views=18)
    crop_encoded(recipe, ragged(files), indexes, chosen, views, isolate, filter)
    images = [Image.open(io.BytesIO(files[row])) for row in chosen]
    images = [ImageOps.exif_transpose(image) if recipe.exif else image for image in images]
    images = [image.convert("RGB").convert("L" if recipe.gray else "RGB") for image in images]
    assert_pillows(images, views, isolate, 0 if recipe.exact else 2, filter)


def test_a_bad_file_is_rejected_with_its_position():
    data = encode(scene(0))
    with pytest.raises(Rejected) as caught:
        crop_encoded(RECIPE, ragged([data[:-900], data]), None, np.array([1, 1, 0]), blank_views(3), True)
    assert caught.value.position == 2


def test_threads_crop_at_once():
    rows, chosen = ragged([encode(scene(seed)) for seed in range(4)]), np.arange(24) % 4

    def run(_):
        views = blank_views(len(chosen), views=1)
        crop_encoded(RECIPE, rows, None, chosen, views, True)
        return views[0][1].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, range(12))) == {run(0)}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "nearest"])
def test_pixels_are_cropped_from_any_array_and_a_box_may_leave_the_image(order, filter):
    images = [scene(seed) for seed in range(3)]
    views = blank_views(3)
    views[1][0][1] = (-4, -4, 60, 130)
    pixels = np.array([np.asarray(image).transpose(2, 0, 1) for image in images], order=order)
    crop_pixels(pixels, np.array([2, 0, 2], np.int32), views, True, filter)
    assert_pillows([images[2], images[0], images[2]], views, True, 1, filter)


@needs_kernel
@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}], ids=str)
@pytest.mark.parametrize("gray", [False, True])
@pytest.mark.parametrize(
    ("picture", "error"), [(partial(photo, 157, 118), 0.01), (scene, 0.02)], ids=["photo", "garish"]
)
def test_a_survey_estimates_the_levels_of_a_dataset(options, gray, picture, error):
    files = [encode(picture(seed), quality=90, **options) for seed in range(12)]
    means, squares = np.mean([survey(data, replace(RECIPE, gray=gray))[2:4] for data in files], axis=0)
    pixels = np.array([np.atleast_3d(Image.open(io.BytesIO(data)).convert("L" if gray else "RGB")) for data in files])
    assert means == pytest.approx(pixels.mean((0, 1, 2)), abs=0.5)
    assert np.sqrt(squares - means**2) == pytest.approx(pixels.std((0, 1, 2)), rel=error)


@needs_kernel
def test_a_survey_finds_no_detail_in_an_empty_channel():
    data = encode(scene(0, colours=(1, 0, 0)), quality=95, subsampling=0)
    means, squares = survey(data, RECIPE)[2:4]
    assert np.sqrt(squares - means**2) == pytest.approx(np.std(Image.open(io.BytesIO(data)), (0, 1)), abs=2)


@needs_kernel
def test_a_survey_gives_the_upright_size_and_keeps_to_the_recipe():
    data = encode(scene(0), orientation=8)
    assert survey(data, RECIPE).size == (118, 157)
    assert survey(data, replace(RECIPE, exif=False)).size == (157, 118)
    for changes in [{"max_pixels": 157 * 118 - 1}, {"exact": True}, {"decoder": "pillow"}]:
        assert survey(data, replace(RECIPE, **changes)) is None


@pytest.mark.parametrize("progressive", [False, True])
def test_a_survey_leaves_whatever_is_irregular_to_pillow(progressive):
    data = encode(scene(0), quality=90, progressive=progressive)
    short_of_blocks, extra_bytes = data[:-40] + data[-2:], data[:-2] + b"\x55" * 9 + data[-2:]
    for wrong in [data[:-2], short_of_blocks, extra_bytes, b"", encode(scene(0), "PNG")]:
        assert survey(wrong, RECIPE) is None
