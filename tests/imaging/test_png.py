"""The PNG codec gives Pillow's very pixels, or declines."""

import struct
import sys
import zlib
from contextlib import contextmanager
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from codec_checks import assert_damage_is_judged_as_by_pillow, assert_taken, by_codec, by_pillow, needs_kernel
from making import encoded, photo
from pixmill import native
from pixmill.imaging.codecs import png as codec
from pixmill.imaging.resizer import Resizer, whole
from pixmill.settings.recipe import Recipe

pytestmark = needs_kernel

BANDS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
KINDS = [(0, 1), (0, 2), (0, 4), (0, 8), (0, 16), (2, 8), (2, 16), (3, 1), (3, 2), (3, 4), (3, 8)]
KINDS += [(4, 8), (4, 16), (6, 8), (6, 16)]


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(*chunks, size=(23, 20), colour_type=2, bits=8, interlace=0):
    header = struct.pack(">II5B", *size, bits, colour_type, 0, 0, interlace)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + b"".join(chunks) + chunk(b"IEND", b"")


def filtered_lines(size=(23, 20), colour_type=2, bits=8, filters=range(5), seed=0):
    """Any bytes are valid after a filter's number. Small ones make the ties that Paeth's predictor must break."""
    rng, length = np.random.default_rng(seed), (size[0] * BANDS[colour_type] * bits + 7) // 8
    lines = rng.integers(*((0, 256) if seed % 2 else (-2, 3)), (size[1], 1 + length)).astype(np.uint8)
    lines[:, 0] = rng.choice(list(filters), size[1])
    return lines.tobytes()


STREAM = zlib.compress(filtered_lines())
PIXELS = chunk(b"IDAT", STREAM)


@contextmanager
def instructions(portable):
    with patch.object(native, "thread_decoder", lambda kernels: kernels.Decoder(portable=portable)):
        yield


@st.composite
def files(draw):
    (colour_type, bits), seed = draw(st.sampled_from(KINDS)), draw(st.integers(0, 999))
    size, rng = (draw(st.integers(1, 150)), draw(st.integers(1, 70))), np.random.default_rng(seed)
    filters = draw(st.sets(st.integers(0, 4), min_size=1))
    stream, chunks = zlib.compress(filtered_lines(size, colour_type, bits, sorted(filters), seed)), []
    if colour_type == 3:
        colours = rng.integers(0, 256, (draw(st.integers(1, 1 << bits)), draw(st.sampled_from([1, 3]))), np.uint8)
        chunks.append(chunk(b"PLTE", np.broadcast_to(colours, (len(colours), 3)).tobytes()))
        chunks += [chunk(b"tRNS", rng.bytes(draw(st.integers(1, len(colours)))))] * draw(st.booleans())
    elif colour_type == 0 and bits < 16 and draw(st.booleans()):
        chunks.append(chunk(b"tRNS", struct.pack(">H", seed % (1 << bits))))
    cuts = [0, *sorted(draw(st.lists(st.integers(0, len(stream)), max_size=4))), len(stream)]
    chunks += [chunk(b"IDAT", stream[start:stop]) for start, stop in pairwise(cuts)]
    return png(*chunks, size=size, colour_type=colour_type, bits=bits)


RECIPES = st.fixed_dictionaries(
    {"gray": st.booleans(), "background": st.sampled_from([(255, 255, 255), (0, 0, 0), (10, 200, 90)])}
)


@settings(max_examples=500)
@given(files(), RECIPES, st.booleans())
def test_every_kind_of_file_has_pillows_pixels(data, recipe, portable):
    # Only the verdict on a band of alpha is left to Pillow, and here every band counts as ordinary.
    with instructions(portable), patch("pixmill.imaging.alpha.accept_ordinary", return_value=True):
        ours = by_codec(data, alpha="blend", **recipe)
    assert ours is not None and np.array_equal(ours, by_pillow(data, alpha="blend", **recipe))


@settings(max_examples=150)
@given(files(), RECIPES, st.data())
def test_a_crop_is_that_of_the_whole_image(data, recipe, more):
    planes, isolate = by_pillow(data, alpha="blend", **recipe), more.draw(st.booleans())
    resizer, (channels, height, width) = Resizer(Recipe(alpha="blend", scales=(), **recipe)), planes.shape
    (left, right), (top, bottom) = (
        sorted(more.draw(st.sets(st.integers(0, side), min_size=2, max_size=2))) for side in (width, height)
    )
    ours, theirs = np.zeros((2, channels, more.draw(st.integers(1, 40)), more.draw(st.integers(1, 40))), np.uint8)
    with patch("pixmill.imaging.resizer.decode", side_effect=AssertionError):
        resizer.crop_file(data, [whole(ours, (left, top, right, bottom))], isolate)
    resizer.from_planes(planes, [whole(theirs, (left, top, right, bottom))], "bilinear", isolate)
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("portable", [False, True])
def test_paeth_chooses_rightly_for_all_neighbours(portable):
    """Each odd line has Paeth's filter below a line of noise, so a million sets of three neighbours occur."""
    lines = np.random.default_rng(0).integers(0, 256, (2000, 1001), np.uint8)
    lines[:, 0] = np.arange(2000) % 2 * 4
    with instructions(portable):
        assert_taken(png(chunk(b"IDAT", zlib.compress(lines, 0)), size=(1000, 2000), colour_type=0), gray=True)


@pytest.mark.parametrize(("colour_type", "bits"), [(0, 16), (2, 16), (0, 4), (3, 2), (6, 8)])
def test_samples_come_as_they_are_stored(colour_type, bits):
    values = np.random.default_rng(0).integers(0, 1 << bits, (9, 16, BANDS[colour_type]))
    packed = np.packbits(values[..., None] >> np.arange(bits)[::-1] & 1).reshape(9, -1)
    stream = zlib.compress(np.pad(packed, ((0, 0), (1, 0))))
    data = png(chunk(b"IDAT", stream), size=(16, 9), colour_type=colour_type, bits=bits)
    assert np.array_equal(codec.samples(codec.parse(data, True), native.load()), values)


@pytest.mark.parametrize("highest", [255, 1023, 4095, 65535])
@pytest.mark.parametrize("colour_type", [0, 2, 4, 6])
@pytest.mark.parametrize("recipe", [{}, {"scales": None}, {"bit_depth": 16}, {"value_range": (0.0, 900.0)}], ids=str)
def test_wide_samples_are_scaled_as_by_pillow(colour_type, highest, recipe):
    values = np.random.default_rng(0).integers(0, highest + 1, (20, 23, BANDS[colour_type])).astype(">u2")
    if colour_type >= 4:
        values[..., -1] = np.linspace(0, 65535, 23)
    stream = zlib.compress(np.pad(values.view("u1").reshape(20, -1), ((0, 0), (1, 0))))
    assert_taken(png(chunk(b"IDAT", stream), colour_type=colour_type, bits=16), **recipe)


def with_metadata(orientation=None, xmp=None, **texts):
    exif, info = Image.Exif(), PngImagePlugin.PngInfo()
    if orientation:
        exif[0x0112] = orientation
    if xmp:
        info.add_itxt("XML:com.adobe.xmp", f"<tiff:Orientation>{xmp}</tiff:Orientation>")
    for key, text in texts.items():
        info.add_text(key, text, zip=True)
    return encoded(photo(1), exif=exif, pnginfo=info, dpi=(72, 72))


def test_metadata_that_changes_no_pixel_is_passed_over():
    assert_taken(with_metadata(1, 1, Title="a photo"))
    assert_taken(with_metadata(6, 6), exif=False)
    assert_taken(png(chunk(b"gAMA", b""), chunk(b"prVt", b"x"), PIXELS, chunk(b"tIME", bytes(7))) + b"more")


def test_what_could_change_the_pixels_is_declined():
    for data in with_metadata(6), with_metadata(xmp=3), with_metadata(**{"Raw profile type exif": "x"}):
        assert by_codec(data) is None
    for name, body in [(b"tRNS", bytes(6)), (b"acTL", bytes(8)), (b"WHAT", b""), (b"IHDR", bytes(13))]:
        assert by_codec(png(chunk(name, body), PIXELS)) is None
        assert by_codec(png(PIXELS, chunk(name, body))) is None
    assert by_codec(png(PIXELS, interlace=1)) is None


def test_suspicious_transparency_is_left_to_pillow():
    ramp, icon, veiled = Image.linear_gradient("L"), Image.new("RGBA", (256, 256), "white"), photo(1, (256, 256))
    icon.putalpha(ramp)
    veiled.putalpha(ramp.point(lambda level: 40 + level // 2))
    assert by_codec(encoded(icon)) is None and by_codec(encoded(veiled)) is None
    assert_taken(encoded(icon), background=(0, 0, 0))
    assert_taken(encoded(veiled), alpha="ignore")


def test_damage_is_declined():
    lines, whole = filtered_lines(), png(PIXELS)
    last_is_unknown = lines[:-70] + b"\5" + lines[-69:]
    wrong_checksum = STREAM[:-1] + bytes([STREAM[-1] ^ 1])
    for stream in [*map(zlib.compress, [lines[:-1], lines + b"\0", last_is_unknown]), STREAM[:-2], wrong_checksum]:
        assert by_codec(png(chunk(b"IDAT", stream))) is None
    assert by_codec(png(chunk(b"IDAT", STREAM[:50]), chunk(b"gAMA", bytes(4)), chunk(b"IDAT", STREAM[50:]))) is None
    assert by_codec(png()) is None
    for at in range(len(whole)):
        assert by_codec(whole[:at]) is None
        assert by_codec(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]) is None
    assert_damage_is_judged_as_by_pillow(encoded(photo(1, (9, 7)).quantize(7)))


def test_load_gives_none_where_a_kernel_was_not_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "pixmill.native._images", None)
    assert native.load.__wrapped__() is None
