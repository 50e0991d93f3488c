"""The JPEG kernel against Pillow, on both instruction sets."""

import io
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from native.pictures import drawing, encode, photo, pillow_row, psnr, resampled, text, with_segment

jpeg = pytest.importorskip("pixmill.native._images")

FILTERS = ["lanczos", "bicubic", "bilinear", "box"]
PHOTO = photo(333, 251)
BASELINE = encode(PHOTO, quality=90)
PROGRESSIVE = encode(PHOTO, quality=90, progressive=True)
both_codings = pytest.mark.parametrize("data", [BASELINE, PROGRESSIVE], ids=["baseline", "progressive"])
both_routes = pytest.mark.parametrize("size", [(37, 29), (190, 170)], ids=["folded", "stepwise"])


@pytest.fixture(scope="module", params=[False, True], ids=["best", "portable"])
def decoder(request):
    return jpeg.Decoder(portable=request.param)


def target(data, size, orientation=1, box=None, channels=3):
    stored = Image.open(io.BytesIO(data)).size
    box = box or (0, 0, *(stored[::-1] if orientation > 4 else stored))
    return np.zeros((channels, size[1], size[0]), np.uint8), box, (0, 0, *size)


def kernel_row(decoder, data, size, *, orientation=1, filter="lanczos", box=None, channels=3):
    wanted = target(data, size, orientation, box, channels)
    assert decoder.decode(data, orientation, filter, [wanted])
    return wanted[0]


def assert_matches(decoder, data, size, **options):
    ours, theirs = kernel_row(decoder, data, size, **options), pillow_row(data, size, **options)
    assert psnr(ours, theirs) > 48
    assert np.abs(ours.astype(int) - theirs).max() <= 8


def declines(decoder, data, size=(32, 32), box=(0, 0, *PHOTO.size), filter="lanczos"):
    out = np.full((3, size[1], size[0]), 77, np.uint8)
    return not decoder.decode(data, 1, filter, [(out, box, (0, 0, *size))]) and (out == 77).all()


@pytest.mark.parametrize("seed", [*range(120), 292, 1108])  # The last two hold rare, coarse coefficients.
def test_random_files_and_targets_match_pillow(decoder, seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(8, 320, 2).tolist()
    data = encode(
        photo(width, height, seed).convert("L" if seed % 7 == 0 else "RGB"),
        quality=int(rng.choice([20, 60, 75, 90, 98, 100])),
        subsampling=int(rng.integers(3)),
        progressive=seed % 3 == 0,
        optimize=seed % 2 == 0,
        restart_marker_blocks=int(rng.choice([0, 0, 1, 7, 100])),
    )
    orientation = int(rng.integers(1, 9))
    upright = np.array((height, width) if orientation > 4 else (width, height))
    box = (*rng.uniform(0, 0.3, 2) * upright, *rng.uniform(0.7, 1, 2) * upright) if rng.random() < 0.5 else None
    size = tuple((upright / rng.choice([1.2, 2, 4, 9]) * rng.uniform(0.7, 1.3, 2)).astype(int) + 2)
    options = {"orientation": orientation, "filter": rng.choice(FILTERS), "channels": 1 if seed % 5 == 0 else 3}
    assert_matches(decoder, data, size, box=box, **options)


@both_routes
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_before_the_crop(decoder, orientation, size):
    assert_matches(decoder, BASELINE, size, orientation=orientation, box=(3.5, 10, 240.25, 247), filter="box")


@pytest.mark.parametrize(("written", "across", "down"), [(1, 1, 2), (2, 4, 1), (2, 1, 4)])
def test_rare_samplings_match_pillow(decoder, written, across, down):
    gentle = Image.blend(photo(320, 256), Image.new("RGB", (320, 256), "gray"), 0.3)
    assert_matches(decoder, resampled(encode(gentle, subsampling=written), across, down), (40, 40))


@pytest.mark.parametrize(("written", "across", "down"), [(0, 1, 1), (1, 2, 1), (1, 1, 2), (2, 2, 2)])
@pytest.mark.parametrize("box", [(0, 0, 128, 128), (17, 31, 96, 113), (48, 16, 111, 80)])
def test_full_size_pixels_are_those_of_libjpeg(decoder, written, across, down, box):
    """Doubling with a box filter copies pixels. Only green is rounded differently, and seldom."""
    data = resampled(encode(drawing(256, 256), subsampling=written), across, down)
    size = (2 * (box[2] - box[0]), 2 * (box[3] - box[1]))
    ours, theirs = kernel_row(decoder, data, size, filter="box", box=box), pillow_row(data, size, filter="box", box=box)
    assert np.array_equal(ours[::2], theirs[::2])
    assert psnr(ours[1], theirs[1]) > 65


@pytest.mark.parametrize("restart_rows", [0, 1, 30])
def test_long_streams_survive_being_split_among_lanes(decoder, restart_rows):
    data = encode(photo(900, 700, grain=20), quality=97, subsampling=2, restart_marker_rows=restart_rows)
    assert_matches(decoder, data, (64, 64))


def test_a_flat_image_whose_lanes_never_synchronise_is_still_right(decoder):
    assert_matches(decoder, encode(Image.new("RGB", (1600, 1600), (90, 140, 200))), (32, 32))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("size", [32, 224])
@pytest.mark.parametrize("make", [text, drawing])
def test_clipping_in_text_and_drawings_is_reproduced(decoder, make, size, progressive):
    data = encode(make(640, 480), quality=50, progressive=progressive)
    assert psnr(kernel_row(decoder, data, (size, size)), pillow_row(data, (size, size))) > 48


@pytest.mark.skipif(platform.machine() not in ("aarch64", "arm64"), reason="needs Arm")
@pytest.mark.parametrize("subsampling", range(3))
@pytest.mark.parametrize("picture", [PHOTO, drawing(333, 251)], ids=["photo", "drawing"])
@both_routes
def test_neon_is_chosen_and_gives_the_plain_codes_pixels(picture, subsampling, size):
    data, neon = encode(picture, quality=60, subsampling=subsampling), jpeg.Decoder()
    assert neon.instructions == "neon"
    assert np.array_equal(kernel_row(neon, data, size), kernel_row(jpeg.Decoder(portable=True), data, size))


@both_codings
def test_a_target_ignores_other_targets_and_earlier_files(decoder, data):
    sizes = [(200, 150), (16, 16), (64, 64), (32, 32)]
    alone = [kernel_row(jpeg.Decoder(portable=decoder.instructions == "portable"), data, size) for size in sizes]
    kernel_row(decoder, encode(photo(500, 90, 1), quality=40, optimize=True), (48, 48))
    together = [target(data, size) for size in sizes]
    assert decoder.decode(data, 1, "lanczos", together)
    for (out, _, _), expected in zip(together, alone, strict=True):
        assert np.array_equal(out, expected)


@both_routes
def test_pixels_outside_the_rect_are_untouched(decoder, size):
    out = np.full((3, 200, 210), 77, np.uint8)
    expected = out.copy()
    expected[:, 9 : 9 + size[1], 5 : 5 + size[0]] = kernel_row(decoder, BASELINE, size)
    assert decoder.decode(BASELINE, 1, "lanczos", [(out, (0, 0, *PHOTO.size), (5, 9, *size))])
    assert np.array_equal(out, expected)


@both_codings
def test_a_cut_file_is_declined_even_with_an_end_marker(decoder, data):
    for end in [*range(0, len(data) - 2, 211), len(data) - 2]:
        assert declines(decoder, data[:end])
    for end in range(700, len(data) // 3, 211):
        assert declines(decoder, data[:end] + b"\xff\xd9")


def test_a_wrong_block_count_or_restart_number_is_declined(decoder):
    frame = BASELINE.index(b"\xff\xc0")
    for height in (200, 300):
        assert declines(
            decoder, BASELINE[: frame + 5] + height.to_bytes(2, "big") + BASELINE[frame + 7 :], box=(0, 0, 99, 99)
        )
    restarted = encode(PHOTO, restart_marker_rows=1)
    assert not declines(decoder, restarted)
    assert declines(decoder, restarted.replace(b"\xff\xd2", b"\xff\xd3", 1))


def test_a_flipped_bit_is_declined_or_decoded_as_pillow_does(decoder):
    rng = np.random.default_rng(0)
    outcomes = set()
    for at in rng.integers(700, len(BASELINE) - 2, 60):
        data = BASELINE[:at] + bytes([BASELINE[at] ^ 1 << rng.integers(8)]) + BASELINE[at + 1 :]
        outcomes.add(declined := declines(decoder, data))
        assert declined or psnr(kernel_row(decoder, data, (32, 32)), pillow_row(data, (32, 32))) > 40
    assert outcomes == {False, True}


def test_an_unfinished_progression_is_declined(decoder):
    assert declines(decoder, PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")] + b"\xff\xd9")


def test_what_only_pillow_can_match_is_declined(decoder):
    assert declines(decoder, BASELINE, filter="nearest")
    assert declines(decoder, BASELINE, size=PHOTO.size)
    assert declines(decoder, BASELINE, box=(10, 10, 42, 42))
    for box in [(0, 0, 334, 251), (-1, 0, 300, 200), (50, 0, 50, 200), (0, 0, float("nan"), 200)]:
        assert declines(decoder, BASELINE, box=box)
    for data in [encode(PHOTO.convert("CMYK")), encode(PHOTO, keep_rgb=True), encode(PHOTO, "PNG"), b""]:
        assert jpeg.probe(data) is None
        assert declines(decoder, data)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@both_codings
def test_a_huge_claimed_size_reserves_no_memory(data):
    frame = max(data.find(b"\xff\xc0\x00\x11"), data.find(b"\xff\xc2\x00\x11"))
    script = """if True:
        import re, sys
        from pixmill.native._images import Decoder
        def peak_kb(): return int(re.search(r"VmPeak:\\s*(\\d+)", open("/proc/self/status").read())[1])
        data, out, before = sys.stdin.buffer.read(), memoryview(bytearray(64)).cast("B", (1, 8, 8)), peak_kb()
        assert not Decoder().decode(data, 1, "lanczos", [(out, (0, 0, 65000, 65000), (0, 0, 8, 8))])
        assert peak_kb() - before < 20_000
    """
    subprocess.run(
        [sys.executable, "-c", script], input=data[: frame + 5] + b"\xfd\xe8" * 2 + data[frame + 9 :], check=True
    )


@pytest.mark.parametrize(
    ("out", "rect", "orientation"),
    [
        (np.zeros((2, 8, 8), np.uint8), (0, 0, 8, 8), 1),
        (np.zeros((8, 8), np.uint8), (0, 0, 8, 8), 1),
        (np.zeros((3, 8, 8), np.float32), (0, 0, 8, 8), 1),
        (np.zeros((3, 8, 16), np.uint8)[:, :, ::2], (0, 0, 8, 8), 1),
        (np.frombuffer(bytes(192), np.uint8).reshape(3, 8, 8), (0, 0, 8, 8), 1),
        (np.zeros((3, 8, 8), np.uint8), (1, 0, 8, 8), 1),
        (np.zeros((3, 8, 8), np.uint8), (0, -1, 8, 8), 1),
        (np.zeros((3, 8, 8), np.uint8), (0, 0, 0, 8), 1),
        (np.zeros((3, 8, 8), np.uint8), (0, 0, 8, 8), 9),
    ],
)
def test_a_wrong_argument_raises(out, rect, orientation):
    with pytest.raises(ValueError):
        jpeg.Decoder().decode(BASELINE, orientation, "lanczos", [(out, (0, 0, 99, 99), rect)])


def test_threads_with_their_own_decoders_do_not_disturb_each_other():
    files = [BASELINE, PROGRESSIVE] * 10
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda data: kernel_row(jpeg.Decoder(), data, (48, 48)), files))
    assert all(np.array_equal(row, rows[i % 2]) for i, row in enumerate(rows))


def exif_payload(orientation, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x010F] = "a camera maker"
    if orientation is not None:
        exif[0x0112] = orientation
    return exif.tobytes()


def pillow_orientation(data):
    orientation = Image.open(io.BytesIO(data)).getexif().get(0x0112)
    return orientation if orientation in range(1, 9) else 1


@pytest.mark.parametrize("xmp", [None, b'tiff:Orientation="3"', b"tiff:Orientation>x <tiff:Orientation>8", b"tiff:"])
def test_probe_reads_the_orientation_as_pillow_does(xmp):
    plain = with_segment(BASELINE, 0xE1, b"http://ns.adobe.com/xap/1.0/\0" + xmp) if xmp else BASELINE
    tagged = [with_segment(plain, 0xE1, exif_payload(tag, endian)) for tag in [None, *range(10)] for endian in "<>"]
    for data in [plain, *tagged]:
        assert jpeg.probe(data) == (*PHOTO.size, pillow_orientation(data))


@pytest.mark.filterwarnings("ignore")
def test_probe_declines_damaged_exif_or_agrees_with_pillow():
    payload = exif_payload(6, ">")
    changed = [payload[:at] + bytes([byte]) + payload[at + 1 :] for at in range(len(payload)) for byte in (0, 2, 200)]
    found = set()
    for damaged in [*changed, *(payload[:end] for end in range(len(payload)))]:
        data = with_segment(BASELINE, 0xE1, damaged)
        found.add(probed := jpeg.probe(data))
        assert probed is None or probed[2] == pillow_orientation(data)
    assert {None, (*PHOTO.size, 6)} <= found
