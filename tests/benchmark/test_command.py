"""`pixmill bench` as a user runs it."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import run
from pixmill.imaging import build
from pixmill.imaging.sample import draw_sample


def bench(*arguments, **env):
    return run("bench", "--seconds", 0.2, *arguments, **({"env": {**os.environ, **env}} if env else {}))


def snapshot(folder):
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in (folder, *folder.rglob("*"))}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """12 JPEGs, 3 PPMs that Pillow must decode, and 3 bad files."""
    folder = tmp_path_factory.mktemp("bench") / "photos"
    draw_sample(folder, count=12, classes=2, size=(320, 240))
    jpeg = next(folder.rglob("*.jpg"))
    for number in range(3):
        Image.open(jpeg).rotate(20 * number).save(jpeg.parent / f"{number}.ppm")
    (jpeg.parent / "cut.jpg").write_bytes(jpeg.read_bytes()[:-2000])
    (jpeg.parent / "empty.jpg").touch()
    (jpeg.parent / "gone.jpg").symlink_to("nowhere")
    return folder


@pytest.fixture(scope="module")
def report(source, tmp_path_factory):
    before, scratch = snapshot(source), tmp_path_factory.mktemp("scratch")
    options = ["--size", "40x24", "--fit", "crop", "--filter", "bicubic", "--count", 100, "--workers", 2]
    done = bench(source, *options, "--json", TMPDIR=str(scratch))
    assert done.returncode == 0, done.stderr
    assert snapshot(source) == before
    assert not list(scratch.iterdir())
    return json.loads(done.stdout)


def test_bad_images_are_skipped_and_counted(report):
    assert (report["source_images"], report["images"]) == (18, 15)
    assert report["skipped"] == {"truncated": 1, "empty": 1, "missing": 1}


def test_each_decoder_says_who_really_took_the_files(report):
    present = list(build.available())
    expected = {name: {name: 15} for name in present} | {"exact": {"pillow": 15}}
    if "native" in present:
        expected["native"] = {"native": 12, "pillow": 3}
    assert {decoder["name"]: decoder["taken"] for decoder in report["decoders"]} == expected


def test_fidelity_is_that_of_a_real_conversion(report, source, tmp_path):
    options = {"size": "40x24", "fit": "crop", "filter": "bicubic", "split": "train", "workers": 1}
    pixmill.convert(source, tmp_path / "fast", **options)
    pixmill.convert(source, tmp_path / "exact", exact=True, **options)
    fast, exact = (pixmill.open(tmp_path / name).images.astype(float) for name in ("fast", "exact"))
    errors = ((fast - exact) ** 2).mean(axis=(1, 2, 3))
    first, last = report["decoders"][0], report["decoders"][-1]
    assert first["pooled_db"] == pytest.approx(10 * np.log10(255**2 / errors.mean()), abs=0.01)
    assert first["worst_db"] == pytest.approx(10 * np.log10(255**2 / errors.max()), abs=0.01)
    assert (last["pooled_db"], last["worst_db"]) == (None, None)


def test_rates_and_stages_agree(report, source):
    sound = [path.stat().st_size for path in source.glob("*/*") if path.stem not in ("cut", "empty", "gone")]
    assert report["mean_bytes"] == pytest.approx(np.mean(sound))
    for decoder in report["decoders"]:
        stages, rate = decoder["milliseconds"], decoder["images_per_second"]
        assert min(stages.values()) > 0
        assert stages["decode"] + stages["resize"] == pytest.approx(1000 / rate)
        assert decoder["megabytes_per_second"] == pytest.approx(rate * np.mean(sound) / 1e6)
    one, two = report["scaling"]
    assert (one["workers"], two["workers"], one["speedup"]) == (1, 2, 1)
    assert two["peak_memory"] > one["peak_memory"] > 10 << 20


def test_the_sound_images_are_converted_and_timed_by_stage(report):
    run = report["conversion"]
    assert run["images"] == 15
    assert run["stages"].keys() >= {"scan", "decode", "place", "merge"}
    assert 0 < run["stages"]["decode"] < sum(run["stages"].values()) <= run["seconds"]


def test_without_a_source_it_draws_a_sample_and_a_chart(tmp_path):
    pytest.importorskip("matplotlib")
    done = bench("--count", 6, "--workers", 1, "--plot", tmp_path / "chart.png")
    assert done.returncode == 0, done.stderr
    for words in ("6 of 6 images drawn", "images/s", "pooled dB", "resize", "speed-up", "merge", "limit"):
        assert words in done.stdout
    assert len(Image.open(tmp_path / "chart.png").getcolors(1 << 20)) > 10


def test_a_source_without_one_sound_image_is_an_error(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "page.jpg").write_text("<html>")
    done = bench(tmp_path, "--workers", 1)
    assert done.returncode == 1
    assert "no image of the sample decodes (2 not-an-image)" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--count", "0"], "--count takes"),
        (["--seconds", "nan"], "--seconds takes"),
        (["--plot", "chart.txt"], "--plot takes"),
        (["--plot", "{source}/missing/chart.png"], "no such folder"),
        (["--plot", "{source}/chart.png"], "never written to"),
    ],
)
def test_wrong_usage_is_refused_before_any_timing(source, arguments, words):
    done = bench(source, *(argument.format(source=source) for argument in arguments))
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_temporary_files_may_not_go_into_the_source(source):
    done = bench(source, TMPDIR=str(source))
    assert done.returncode == 2
    assert "set TMPDIR" in done.stderr
