"""The codecs of BMP, TIFF and WebP give Pillow's very pixels, and the resizer is within a rounding of Pillow's."""

import struct
from io import BytesIO

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from codec_checks import assert_damage_is_judged_as_by_pillow, assert_taken, by_codec, needs_kernel
from making import encoded, photo
from pixmill import native
from pixmill.imaging.codecs.lines import Lines
from pixmill.imaging.resizer import Resizer, to_image, whole
from pixmill.settings.recipe import Recipe

pytestmark = needs_kernel

WAYS = {
    "bmp": ("BMP", {}),
    "raw tiff": ("TIFF", {}),
    "lzw": ("TIFF", {"compression": "tiff_lzw"}),
    "lzw in strips": ("TIFF", {"compression": "tiff_lzw", "strip_size": 500, "tiffinfo": {317: 2}}),
    "deflate": ("TIFF", {"compression": "tiff_adobe_deflate", "strip_size": 500, "tiffinfo": {317: 2}}),
    "webp": ("WEBP", {}),
    "lossless webp": ("WEBP", {"lossless": True, "method": 0}),
}


def noise(seed, size, levels=256):
    return Image.fromarray(np.random.default_rng(seed).integers(0, levels, (*size[::-1], 3), np.uint8))


@settings(max_examples=150)
@given(st.sampled_from([*WAYS.values()]), st.sampled_from(["L", "RGB"]), st.booleans(), st.data())
def test_ordinary_files_have_pillows_pixels(way, mode, gray, more):
    size = more.draw(st.integers(1, 170)), more.draw(st.integers(1, 90))
    image = noise(0, size, more.draw(st.sampled_from([1, 2, 256])))  # Few levels make long strings in LZW.
    assert_taken(encoded(image.convert(mode), way[0], **way[1]), gray=gray)


def test_other_forms_have_pillows_pixels():
    image, buffer = photo(1, (37, 29)), BytesIO()
    bottom_up = encoded(image, "BMP")
    assert_taken(bottom_up[:22] + struct.pack("<i", -29) + bottom_up[26:])
    assert_taken(encoded(image.quantize(100), "BMP"))
    assert_taken(encoded(image.convert("RGBA"), "BMP"))
    tifffile.imwrite(buffer, np.asarray(image), byteorder=">", compression="lzw", predictor=True, rowsperstrip=4)
    assert_taken(buffer.getvalue())
    image.putalpha(Image.linear_gradient("L").resize(image.size, Image.NEAREST).point(lambda level: 2 * level))
    assert_taken(encoded(image, "WEBP"))


def test_unusual_files_are_declined():
    image, exif = photo(1), Image.Exif()
    exif[0x0112] = 6
    for data in (
        encoded(image, "TIFF", exif=exif),
        encoded(image, "WEBP", exif=exif),
        encoded(image, "WEBP", save_all=True, append_images=[photo(2)]),
        encoded(image, "TIFF", compression="jpeg"),
        encoded(image.convert("1"), "BMP"),
        *(encoded(image.convert(mode), "TIFF") for mode in ("RGBA", "CMYK", "P", "F", "1")),
    ):
        assert by_codec(data) is None


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_damaged_file_is_never_taken_where_pillow_differs(way):
    assert_damage_is_judged_as_by_pillow(encoded(photo(1, (9, 7)), way[0], **way[1]))


@settings(max_examples=200)
@given(st.sampled_from(["lanczos", "bicubic", "bilinear", "box"]), st.sampled_from([1, 3]), st.booleans(), st.data())
def test_hard_edges_are_resized_as_by_pillow(filter, channels, portable, more):
    """Black and white noise overshoots everywhere, so the order of the two passes shows."""
    size = more.draw(st.integers(1, 130)), more.draw(st.integers(1, 260))
    planes = np.random.default_rng(0).integers(0, 2, (channels, *size[::-1]), np.uint8) * 255
    targets = []
    for _ in range(more.draw(st.integers(1, 3))):
        width, height = more.draw(st.integers(1, 70)), more.draw(st.integers(1, 70))
        left, top = (more.draw(st.integers(0, 2 * side - 2)) / 4 for side in size)
        out = np.full((channels, height + 2, width + 1), 77, np.uint8)
        targets.append((out, (left, top, size[0] - left, size[1] - top), (1, 2, width, height)))
    assert native.load().Decoder(portable=portable).resize(Lines.of_planes(planes), (0, 0, 0), filter, targets, False)
    for out, box, (_, _, *sides) in targets:
        wanted = np.atleast_3d(to_image(planes).resize(sides, Image.Resampling[filter.upper()], box))
        assert np.abs(out[:, 2:, 1:].transpose(1, 2, 0) - wanted.astype(int)).max() <= 2
        assert (out[:, :2] == 77).all() and (out[:, :, :1] == 77).all()


@pytest.mark.parametrize("way", [*WAYS.values(), ("GIF", {}), ("PPM", {})], ids=[*WAYS, "gif", "ppm"])
def test_a_crop_of_the_top_is_pillows(way):
    data, out = encoded(photo(3, (90, 200)), way[0], **way[1]), np.empty((3, 16, 16), np.uint8)
    Resizer(Recipe()).crop_file(data, [whole(out, (5, 10, 80, 60))], False)
    wanted = Image.open(BytesIO(data)).convert("RGB").resize((16, 16), Image.BILINEAR, (5, 10, 80, 60))
    assert np.abs(out.transpose(1, 2, 0) - np.asarray(wanted, int)).max() <= 1


@pytest.mark.parametrize(
    "change",
    [{"start": 1_000}, {"start": -1}, {"stride": 11}, {"layout": "CMYK"}, {"index_bits": 8}, {"filter_step": 3}],
    ids=str,
)
def test_lines_that_do_not_fit_their_data_are_refused(change):
    lines, out = Lines(bytes(48), (4, 4), "RGB", 0, 12), np.empty((3, 2, 2), np.uint8)
    decoder, rest = native.load().Decoder(), ((0, 0, 0), "box", [whole(out, (0, 0, 4, 4))], False)
    assert decoder.resize(lines, *rest) == (255, 255)
    assert decoder.resize(lines._replace(data=bytes(47)), *rest) is None
    with pytest.raises(ValueError, match="do not fit"):
        decoder.resize(lines._replace(**change), *rest)


@settings(max_examples=150)
@given(st.integers(8, 90), st.integers(8, 90), st.integers(0, 2), st.integers(5, 100), st.booleans(), st.booleans())
def test_a_whole_jpeg_has_pillows_pixels(width, height, subsampling, quality, progressive, is_grey):
    image = noise(quality, (width, height)).convert("L" if is_grey else "RGB")
    assert_taken(encoded(image, "JPEG", quality=quality, subsampling=subsampling, progressive=progressive))
