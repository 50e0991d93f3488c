"""The small-PNG path is bit-identical to Pillow, or declines."""

import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from native.pictures import encode, photo, pillow_row
from pixmill import native

kernels = native.load()
pytestmark = pytest.mark.skipif(kernels is None, reason="the kernels are not built")

WIDTH, HEIGHT = 23, 20
PHOTO = photo(WIDTH, HEIGHT)


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(*chunks, channels=3, interlace=0):
    header = struct.pack(">II5B", WIDTH, HEIGHT, 8, 2 if channels == 3 else 0, 0, 0, interlace)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + b"".join(chunks) + chunk(b"IEND", b"")


def random_rows(channels=3, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 256 if seed % 2 else 3, (HEIGHT, 1 + WIDTH * channels), dtype=np.uint8)
    rows[:, 0] = (np.arange(HEIGHT) + seed) % 5
    return rows.tobytes()


STREAM = zlib.compress(random_rows())
PIXELS = chunk(b"IDAT", STREAM)
HALVES = chunk(b"IDAT", STREAM[:50]), chunk(b"IDAT", STREAM[50:])
GAMMA = chunk(b"gAMA", b"\0\0\xb1\x8f")


def assert_identical(data, channels=3):
    out = np.zeros((channels, HEIGHT, WIDTH), np.uint8)
    assert kernels.decode_png(data, out)
    assert np.array_equal(out, pillow_row(data, (WIDTH, HEIGHT), channels=channels))


def declines(data):
    out = np.full((3, HEIGHT, WIDTH), 77, np.uint8)
    return not kernels.decode_png(data, out) and (out == 77).all()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("stored", "wanted"), [(1, 1), (1, 3), (3, 1), (3, 3)])
def test_every_row_filter_matches_pillow(stored, wanted, seed):
    assert_identical(png(chunk(b"IDAT", zlib.compress(random_rows(stored, seed))), channels=stored), wanted)


def test_split_pixels_and_inert_chunks_are_taken():
    assert_identical(encode(PHOTO, "PNG", dpi=(72, 72)))
    assert_identical(png(GAMMA, *HALVES, chunk(b"tEXt", b"Software\0paint")))


def test_what_could_change_the_pixels_is_declined():
    for name, body in [(b"tRNS", bytes(6)), (b"eXIf", b"MM\0*"), (b"tEXt", b"XML:com.adobe.xmp\0"), (b"gAMA", b"")]:
        assert declines(png(chunk(name, body), PIXELS))
        assert declines(png(PIXELS, chunk(name, body)))
    assert declines(png(PIXELS, interlace=1))
    for image in [PHOTO.convert("RGBA"), PHOTO.convert("P"), Image.new("I;16", PHOTO.size), photo(HEIGHT, WIDTH)]:
        assert declines(encode(image, "PNG"))


def test_damage_is_declined():
    rows, whole = random_rows(), png(PIXELS)
    for stream in [*map(zlib.compress, [rows[:-1], rows + b"\0", b"\5" + rows[1:]]), STREAM[:-2], STREAM + b"\0"]:
        assert declines(png(chunk(b"IDAT", stream)))
    assert declines(png(HALVES[0], GAMMA, HALVES[1]))
    assert declines(png())
    for at in range(len(whole)):
        assert declines(whole[:at])
        assert declines(whole[:at] + whole[-12:]) or at == len(whole) - 12
        assert declines(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])


def test_load_gives_none_where_a_kernel_was_not_built(monkeypatch):
    monkeypatch.setitem(sys.modules, "pixmill.native._jpeg", None)
    assert native.load.__wrapped__() is None
