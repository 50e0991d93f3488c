import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import pixmill
from making import class_folders, command, run
from pixmill.cli.app import app
from pixmill.settings.keywords import CONVERT
from pixmill.system.processes import FORK_IS_SAFE
from systems import not_on_windows


def test_a_drawn_sample_converts_and_can_be_learnt(tmp_path):
    assert run("sample", tmp_path / "dump", "--count", 400, "--classes", 4).returncode == 0
    done = run("convert", tmp_path / "dump", tmp_path / "out", "--size", 16, "--gray", "--json")
    facts = json.loads(done.stdout)
    assert (facts["kept"], facts["class_counts"]["test"], facts["imbalance"]) == (400, [20] * 4, 1)
    assert facts["peak_memory"] > 1 << 20
    assert "read as folders" in done.stderr and "\n400 images: about" in done.stderr
    assert "\r" not in done.stderr
    train, test = pixmill.open(tmp_path / "out"), pixmill.open(tmp_path / "out", "test")
    known, asked = (ds.images.reshape(len(ds), -1) / 255 for ds in (train, test))
    nearest = np.corrcoef(asked, known)[: len(test), len(test) :].argmax(axis=1)
    assert (train.labels[nearest] == test.labels).mean() > 0.6
    assert run("sample", tmp_path / "dump").returncode == 1


@not_on_windows("it has no pseudo-terminals")
def test_a_terminal_gets_a_live_line_and_names_stay_text(tmp_path):
    source = class_folders(tmp_path / "src", {"\x1b[31mred": 5, "[bold]b": 5})
    ours, theirs = os.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "1", "PYTHONUTF8": "1"}
    subprocess.run(command("convert", source, tmp_path / "out"), stdout=theirs, stderr=theirs, env=env, check=True)
    screen = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"\x1b\[2K.*decode .*━.* 10/10", screen)
    assert "\\x1b[31mred" in screen
    assert "[bold]b" in screen
    assert re.search(r"stages +start [\d.]+ s, scan", screen)
    assert "\x1b[31m" not in screen


def test_info_and_verify(own_copy):
    assert json.loads(run("info", own_copy, "--json").stdout)["splits"] == {"train": 48, "test": 12}
    assert "cat       24     6   30" in run("info", own_copy).stdout
    assert run("verify", own_copy).returncode == 0
    (own_copy / "cifar" / "test_batch").unlink()
    damaged = run("verify", own_copy)
    assert damaged.returncode == 1
    assert "test_batch" in damaged.stderr


def test_failure_and_wrong_usage_have_their_own_status(dump, tmp_path):
    assert run("convert", tmp_path / "nowhere", tmp_path / "out").returncode == 1
    assert run("convert", dump, tmp_path / "out", "--size", "huge").returncode == 2
    assert run("convert", dump, dump).returncode == 2
    unknown = run("convert", dump, tmp_path / "out", "--sise", 8)
    assert (unknown.returncode, unknown.stderr.count("No such option")) == (2, 1)
    alone = run("convert", dump)
    assert alone.returncode == 2 and "folder too" in alone.stderr
    quiet = run("convert", dump, tmp_path / "out", "--quiet")
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")


def test_without_pillow_simd_doctor_says_why_and_stock_pillow_serves(dump, tmp_path):
    env = {**os.environ, "PIXMILL_SIMD_DIR": str(tmp_path / "none"), "CC": "no-such-compiler"}
    report = json.loads(run("doctor", "--json", env=env).stdout)
    assert "simd" in report["missing"]
    assert report["codecs"]["JPEG"]
    refusal = run("install-simd", env=env)
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
    facts = json.loads(run("convert", dump, tmp_path / "out", "--json", env=env).stdout)
    assert facts["kept"] == 60
    assert "simd" not in facts["decoders"]


def test_the_short_help_has_the_common_flags_and_says_where_the_rest_are():
    short, full = (CliRunner().invoke(app, ["convert", flag]).stdout for flag in ("--help", "--help-all"))
    assert "--size" in short and "--describe" in short and "--help-all" in short
    assert "--label-column" not in short and len(short.splitlines()) < 50
    assert all(each.flag in full for each in CONVERT)


def test_help_comes_in_groups_with_the_common_options_first():
    text = CliRunner().invoke(app, ["convert", "--help-all"]).stdout
    assert "[OPTIONS] SRC... OUT\n" in text and "Path]" not in text
    marks = ["Arguments:", "Common options:", "--size N|WxH", "--gray, --grey", "Pixels:", "Running:", "--json"]
    assert sorted(marks, key=text.index) == marks


@pytest.mark.skipif(not FORK_IS_SAFE, reason="other systems need psutil, and joblib may start the workers")
def test_a_conversion_waits_for_no_library_that_it_can_do_without(dump, tmp_path):
    slow = {"joblib", "jinja2", "rich", "psutil", "pixmill.cli.augment", "pixmill.cli.inspect"}
    slow |= {"pixmill.store.cifar.collection", "pixmill.sources.fs.archives"}
    report = f"import atexit, sys; atexit.register(lambda: print({slow} & {{*sys.modules}}))"
    code = f"{report}; from pixmill.cli.main import main; main()"
    words = [sys.executable, "-c", code, "convert", dump, tmp_path / "out", "--quiet"]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == "set()\n"
