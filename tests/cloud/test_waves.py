"""Small objects arrive in waves, and each is whole, current and in its place."""

import asyncio
import gc
import time

import pytest

from pixmill.base.faults import Fault
from pixmill.sources.fs.buckets import BucketFileSystem

BODIES = {f"{number:03d}.jpg": b"%d," % number * (number % 7) for number in range(110)}


@pytest.fixture(scope="module")
def files(lasting_bucket):
    lasting_bucket.put(BODIES)
    return [((lasting_bucket / name).encode(), len(body), 0) for name, body in BODIES.items()]


def test_each_object_costs_one_request(files, relay):
    assert list(BucketFileSystem().read_files(files)) == list(BODIES.values())
    assert len(relay.requests) == len(BODIES)


def test_failed_requests_keep_their_places_also_in_a_notebook(files, relay):
    async def cell():
        return list(BucketFileSystem().read_files(files))

    relay.failing = 5
    assert asyncio.run(cell()) == list(BODIES.values())
    assert relay.failed > 20


def test_heads_are_cut_to_their_length(files):
    heads = BucketFileSystem().read_heads([path for path, *_ in files[:14]], 5)
    assert list(heads) == [body[:5] for body in BODIES.values()][:14]


def test_an_object_of_unknown_version_is_read_whole_whatever_its_listed_size(bucket):
    bucket.put({"grown": b"0123456789", "shrunk": b"01", "filled": b"012"})
    listed = {"grown": 4, "shrunk": 4, "filled": 0, "gone": 4}
    *found, gone = BucketFileSystem().read_files(((bucket / name).encode(), size, 0) for name, size in listed.items())
    assert found == [b"0123456789", b"01", b"012"]
    assert gone.fault == Fault.MISSING


def test_stopping_early_says_nothing(files, relay, capfd, caplog):
    relay.answer = lambda method, path: time.sleep(0.2) or b"503 Slow Down" if path.endswith("099.jpg") else None
    contents = BucketFileSystem().read_files(files[90:])
    assert next(contents) == BODIES["090.jpg"]
    contents.close()
    time.sleep(0.4)
    gc.collect()
    assert capfd.readouterr().err == caplog.text == ""


def test_objects_larger_than_a_socket_buffer_are_whole(bucket, relay):
    bodies = {str(number): bytes([number]) * 300_000 for number in range(5)}
    bucket.put(bodies)
    files = [((bucket / name).encode(), len(body), 0) for name, body in bodies.items()]
    assert list(BucketFileSystem().read_files(files)) == list(bodies.values())
    assert len(relay.requests) == len(bodies)
