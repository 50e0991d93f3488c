"""Two real ranks under `torchrun`, with Lightning, Accelerate and neither. two_ranks.py trains, and these judge."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from making import encoded, photo, write_files
from train.fabricate import fabricate

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ["lightning", "accelerate"])), reason="needs Lightning and Accelerate"
)


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    ds = fabricate(folder / "data", 1001, (3, 32, 32))
    write_files(folder / "photos", {f"{row:02}/0.jpg": encoded(photo(0), "JPEG") for row in range(20)})
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    script = [Path(__file__).with_name("two_ranks.py"), ds.path, folder]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *address, *script]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=loopback, cwd=folder) as launcher:
        try:
            errors = launcher.communicate(timeout=400)[1]
        finally:
            launcher.terminate()  # It passes this on to the ranks.
    assert launcher.returncode == 0, errors
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def assert_each_row_comes_once_an_epoch(first, second):
    epochs = [[row for step in first + second if step["epoch"] == n for row in step["rows"]] for n in range(3)]
    assert [sorted(rows) for rows in epochs] == [list(range(20))] * 3
    assert len({*map(tuple, epochs)}) == 3


def test_plain_ranks_see_every_sample_as_promised(ranks):
    first, second = (rank["plain"] for rank in ranks)
    left_out = set()
    for ours, theirs in zip(first["shuffled"], second["shuffled"], strict=True):
        assert len(ours) == len(theirs) == 500 and len({*ours, *theirs}) == 1000
        left_out |= set(range(1001)) - {*ours, *theirs}
    assert len(left_out) == 2
    assert first["unshuffled"][0] + second["unshuffled"][0] == sorted(second["alone"][0]) == list(range(1001))
    assert len({*first["draws"], *second["draws"]}) == 16


def test_lightning_shares_out_a_loader_that_was_made_before_the_group(ranks):
    assert_each_row_comes_once_an_epoch(*(rank["lightning"]["unbroken"]["steps"] for rank in ranks))


def test_lightning_validates_each_row_once(ranks):
    first, second = (rank["lightning"]["unbroken"] for rank in ranks)
    assert sorted(first["validated"] + second["validated"]) == sorted([*range(9)] * 3)
    assert first["mean row"] == second["mean row"] == pytest.approx(4)


@pytest.mark.parametrize(
    ("run", "step"),
    [
        ("reloading", 0),
        ("from step 2", 2),
        ("from step 4", 4),
        ("from step 6", 6),
        ("from epoch 3", 3),
        ("from validation 6", 6),
    ],
)
def test_a_lightning_run_equals_the_unbroken_one(ranks, run, step):
    for rank in ranks:
        unbroken, other = rank["lightning"]["unbroken"], rank["lightning"][run]
        assert other["steps"] == unbroken["steps"][step:] and other["weights"] == unbroken["weights"]


def test_accelerate_shares_out_resumes_and_validates(ranks):
    runs = [rank["accelerate"] for rank in ranks]
    assert_each_row_comes_once_an_epoch(*(run["unbroken"] for run in runs))
    for run in runs:
        assert run["resumed"] == run["unbroken"][4:] and run["validated"] == list(range(9))


def test_a_schedule_that_accelerate_prepared_ends_with_the_training(ranks):
    for rank in ranks:
        for rates, steps in zip(rank["schedules"], (9, 4), strict=True):
            assert rates == pytest.approx([1 - step / steps for step in range(steps + 1)])


@pytest.mark.parametrize("run", ["plain", "lightning", "lightning hook", "accelerate 0", "accelerate 1"])
def test_a_dataloader_is_shared_out_and_stays_native(ranks, run):
    first, second = (rank["dataloader"][run] for rank in ranks)
    assert_each_row_comes_once_an_epoch(first, second)
    # All files hold one picture, and both ranks have one seed.
    assert len({step["pixels"] for step in first + second}) == len(first + second)
