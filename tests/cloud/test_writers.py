"""Of several writers to one address, each keeps its rows or is stopped. No dataset is replaced unasked."""

import json
import shutil
import threading

import pytest

import pixmill
from making import encoded, photo, run, sums, write_files
from pixmill.cloud.bucket import Bucket
from pixmill.store.remote import layout


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("PIXMILL_PATIENCE", "1")


@pytest.fixture
def source(tmp_path):
    """Makes a folder of six pictures that no other has."""

    def make(name):
        first = 10 * ord(name)
        return write_files(
            tmp_path / name, {f"{'xy'[n % 2]}/{name}{n}.png": encoded(photo(first + n)) for n in range(6)}
        )

    return make


@pytest.fixture
def dataset(source, tmp_path):
    return lambda name: pixmill.convert(source(name), tmp_path / f"{name}-set", split="train", workers=1).out


@pytest.fixture
def address(dataset, bucket):
    """It holds the pictures of "a"."""
    return pixmill.push(dataset("a"), bucket / "set").destination


class WhilePlanning(pixmill.Observer):
    def __init__(self, rival):
        self.rivals = [rival]

    def planned(self, plan):
        while self.rivals:
            self.rivals.pop()()


def interpose(relay, method, part, rival):
    """Hold back the first request of this kind until `rival` has run."""
    once = threading.Lock()

    def answer(own, path):
        if own == method and part in path and once.acquire(blocking=False):
            rival()

    relay.answer = answer


def writers_in(where):
    """The first letter of each row's file name. The dataset must be whole."""
    assert pixmill.verify(where).problems == ()
    return "".join(sorted(key.rpartition("/")[2][0] for key in pixmill.open(where).keys))[::6]


@pytest.mark.parametrize("moment", ["planned", "GET images.npy", "PUT images.npy", "PUT manifest.json", "POST delete"])
def test_two_appends_at_once_both_keep_their_rows(address, source, relay, tmp_path, moment):
    def rival():
        pixmill.append(source("c"), address, workers=1, scratch=tmp_path / "elsewhere")

    if moment != "planned":
        interpose(relay, *moment.split(" "), rival)
    observer = WhilePlanning(rival) if moment == "planned" else None
    assert pixmill.append(source("b"), address, workers=1, observer=observer).appended.added == 6
    assert writers_in(address) == "abc"


def test_free_running_appends_all_keep_their_rows(address, source, tmp_path, monkeypatch):
    monkeypatch.setenv("PIXMILL_PATIENCE", "30")
    statuses = []

    def append(name):
        statuses.append(run("append", source(name), address, "--workers", 1, "--scratch", tmp_path / f"{name}-own"))

    threads = [threading.Thread(target=append, args=[name]) for name in "bcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [each.returncode for each in statuses] == [0] * 3 and writers_in(address) == "abcd"


def test_a_second_run_on_one_machine_keeps_out_of_the_copy(address, source, relay):
    told = []
    interpose(relay, "PUT", "", lambda: told.append(run("append", source("c"), address).stderr))
    pixmill.append(source("b"), address, workers=1)
    assert "another run is writing to it" in told[0] and writers_in(address) == "ab"


@pytest.mark.parametrize("restart", [False, True])
def test_an_overtaken_conversion_stops_and_keeps_its_work(dataset, source, bucket, tmp_path, restart):
    address, own = bucket / "set", source("b")
    if restart:
        pixmill.push(dataset("a"), address)
    rival = WhilePlanning(lambda: pixmill.convert(source("c"), address, split="train", restart=True, scratch=tmp_path))
    with pytest.raises(pixmill.RunError, match="--restart to replace it"):
        pixmill.convert(own, address, split="train", workers=1, restart=restart, observer=rival)
    with pytest.raises(pixmill.RunError, match="--restart to replace it"):
        pixmill.convert(own, address, split="train", workers=1)
    assert writers_in(address) == "c"
    assert pixmill.convert(own, address, split="train", workers=1, restart=True).decoded == 0
    assert writers_in(address) == "b"


@pytest.mark.parametrize("part", ["images.npy", "SHA256SUMS", "manifest.json"])
def test_the_loser_of_two_first_pushes_harms_no_file_of_the_winner(dataset, bucket, relay, part):
    loser, winner = dataset("a"), dataset("b")
    interpose(relay, "PUT", part, lambda: pixmill.push(winner, bucket / "set"))
    with pytest.raises(pixmill.RunError, match="changed by someone else"):
        pixmill.push(loser, bucket / "set")
    assert writers_in(bucket / "set") == "b"


def test_a_late_clean_up_deletes_nothing_that_a_later_push_uses(dataset, bucket, monkeypatch):
    monkeypatch.setattr(layout, "PIECE_BYTES", 10_000)
    first, second, third = map(dataset, "abc")
    pixmill.push(first, address := bucket / "set")
    pixmill.push(second, address, replace=True)
    late = []
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "delete", lambda _, key: late.append(key))
        pixmill.push(third, address, replace=True)
    pixmill.push(first, address, replace=True)
    for key in late:
        bucket.delete(key)
    assert any("images.npy" in key for key in late) and writers_in(address) == "a"


def test_an_append_waits_for_all_sizes_of_a_push(source, bucket, relay, tmp_path):
    pixmill.convert(source("a"), address := bucket / "set", size=[8, 12], split="train", workers=1)
    own, other = source("b"), source("c")
    relay.answer = lambda method, path: b"500 Broken" if method == "PUT" and "/12/" in path else None
    with pytest.raises(pixmill.StorageError):
        pixmill.append(own, address, workers=1)
    relay.reset()
    with pytest.raises(pixmill.RunError, match="a push is under way or was cut off"):
        pixmill.append(other, address, workers=1, scratch=tmp_path / "elsewhere")
    for each in (own, other):
        pixmill.append(each, address, workers=1)
    assert writers_in(f"{address}/8") == writers_in(f"{address}/12") == "abc"


def test_another_dataset_is_replaced_only_when_asked(address, dataset):
    other = dataset("b")
    spare = shutil.copytree(other, other.with_name("spare"))
    for command in (("push", other, address), ("pull", address, other)):
        refused = run(*command)
        assert refused.returncode and "holds another dataset" in refused.stderr and "--replace" in refused.stderr
    assert (writers_in(address), writers_in(other)) == ("a", "b")
    assert not run("pull", address, other, "--replace").returncode
    assert not run("push", spare, address, "--replace").returncode
    assert (writers_in(address), writers_in(other)) == ("b", "a")


def test_copies_move_forward_only(address, source, tmp_path):
    mine, theirs, idle = (pixmill.pull(address, tmp_path / name).destination for name in ("mine", "theirs", "idle"))
    pixmill.append(source("b"), theirs, workers=1)
    with pytest.raises(pixmill.RunError, match=r"is a later version.*push it"):
        pixmill.pull(address, theirs)
    pixmill.edit(theirs, rename={"x": "z"})
    pixmill.push(shutil.move(theirs, tmp_path / "moved"), address)
    with pytest.raises(pixmill.RunError, match=r"is a later version.*pull it"):
        pixmill.push(mine, address)
    pixmill.edit(mine, rename={"y": "w"})
    for transfer in (lambda: pixmill.push(mine, address), lambda: pixmill.pull(address, mine)):
        with pytest.raises(pixmill.RunError, match="was changed separately"):
            transfer()
    pixmill.append(source("c"), address, workers=1)
    pixmill.pull(address, idle)
    assert writers_in(idle) == writers_in(address) == "abc" and "w" in pixmill.open(mine).classes


def test_a_version_that_comes_back_is_later_than_the_one_that_it_undoes():
    from pixmill.store.history import History

    undone, undoing = History(("x", "y")), History(("x", "y", "x"))
    assert undoing.includes(undone) and not undone.includes(undoing)
    assert not History(("x", "y", "z")).includes(undoing)


def test_a_pull_keeps_the_work_of_an_interrupted_run(address, source, tmp_path):
    own = write_files(source("b"), {"x/broken.png": b"no"})
    with pytest.raises(pixmill.RunError):
        pixmill.convert(own, tmp_path / "out", workers=1, max_rejects=0)
    with pytest.raises(pixmill.RunError, match="interrupted run"):
        pixmill.pull(address, tmp_path / "out")
    pixmill.pull(address, tmp_path / "out", replace=True)
    assert writers_in(tmp_path / "out") == "a" and not (tmp_path / "out/.pixmill").exists()


@pytest.mark.parametrize("server_does", ["answer 501", "ignore conditions"])
def test_a_server_without_conditional_writes_needs_a_sole_writer(address, source, monkeypatch, server_does):
    from pixmill.cloud.bucket import Unsupported

    def put(self, key, data, digest, mode, real=Bucket._put):
        if mode != "overwrite" and server_does == "answer 501":
            raise Unsupported(key)
        real(self, key, data, digest, "overwrite")

    monkeypatch.setattr(Bucket, "_put", put)
    own = source("b")
    with pytest.raises(pixmill.StorageError, match="PIXMILL_SOLE_WRITER=1"):
        pixmill.append(own, address, workers=1)
    assert writers_in(address) == "a"
    monkeypatch.setenv("PIXMILL_SOLE_WRITER", "1")
    assert pixmill.append(own, address, workers=1).decoded == 0
    pixmill.convert(own, f"{address}2", split="train", workers=1)
    assert (writers_in(address), writers_in(f"{address}2")) == ("ab", "b")


def test_pieces_without_generations_are_read_and_appended_to(dataset, source, bucket, tmp_path, monkeypatch):
    """Release 0.2 listed none."""
    monkeypatch.setattr(layout, "PIECE_BYTES", 10_000)
    pixmill.push(out := dataset("a"), address := bucket / "set")
    stored = json.loads(bucket.get("set/manifest.json"))
    del stored["generation"]
    assert [each.pop("generations") for each in stored["pieces"].values()]
    bucket.put({"set/manifest.json": json.dumps(stored).encode()})
    pixmill.pull(address, tmp_path / "copy")
    assert sums(tmp_path / "copy") == sums(out)
    pixmill.append(source("b"), address, workers=1)
    assert writers_in(address) == "ab"


def test_a_folder_that_was_converted_again_holds_another_dataset(address, source, tmp_path):
    pixmill.pull(address, out := tmp_path / "copy")
    pixmill.edit(out, rename={"x": "z"})
    pixmill.convert(source("b"), out, restart=True, workers=1)
    assert not (out / ".history").exists()
    with pytest.raises(pixmill.RunError, match="holds another dataset"):
        pixmill.push(out, address)
