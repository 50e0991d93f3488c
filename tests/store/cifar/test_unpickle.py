import contextlib
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pixmill
from pixmill.store.cifar import unpickle as walker
from pixmill.store.cifar.diagnosis import CifarError
from store.cifar import made

seeded = settings(derandomize=True, deadline=None, database=None)


def walk(raw):
    return walker.unpickle(np.frombuffer(raw, np.uint8))


leaves = st.none() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | st.text() | st.binary()
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(max_size=9), inner),
    max_leaves=12,
)


@seeded
@given(values, st.integers(0, 5))
def test_plain_values_come_back_from_every_protocol(value, protocol):
    assert walk(pickle.dumps(value, protocol)) == value


@seeded
@given(
    arrays.arrays(st.sampled_from(["u1", "<i8", ">i2", "?", "<U3"]), arrays.array_shapes(min_side=0)),
    st.integers(0, 5),
    st.sampled_from("CF"),
)
def test_arrays_come_back_also_by_reference(array, protocol, order):
    array = np.asarray(array, order=order)
    for found in walk(pickle.dumps([array, array], protocol)):
        assert found.shape == array.shape
        assert np.array_equal(found, array)


@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (2, 0, 3, 1)])
def test_a_transposed_array_comes_back(axes):
    array = np.arange(120, dtype=np.uint8).reshape(2, 3, 4, 5).transpose(axes)
    assert np.array_equal(walk(pickle.dumps(array, 5)), array)


class Makes:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", range(6))
def test_no_code_runs(tmp_path, protocol):
    path = made.dump(tmp_path / "data_batch_1", {"data": Makes(str(tmp_path / "ran"))}, protocol)
    with pytest.raises(pixmill.DatasetError, match=r"would run \w+\.mkdir"):
        pixmill.load_cifar_batch(path)
    assert not (tmp_path / "ran").exists()


def test_nesting_and_containers_are_bounded(monkeypatch):
    with pytest.raises(CifarError, match="nests"):
        walk(b"(" * 1000)
    monkeypatch.setattr(walker, "MAX_CONTAINERS", 1000)
    with pytest.raises(CifarError, match="lists and arrays"):
        walk(b"N" + b"\x85" * 2000 + b".")


@pytest.mark.parametrize(
    "batch",
    [
        {"data": [np.zeros(3 * 512 * 512, np.uint8)] * 50_000},
        {"data": [[[[]] * 2000] * 2000] * 2000},
        {"data": np.zeros((1, 12), np.uint8), "filenames": ["x" * (1 << 20)] * 50_000},
    ],
)
def test_references_cannot_blow_a_small_file_up(tmp_path, batch):
    with pytest.raises(pixmill.DatasetError, match=r"save it as one|repeats"):
        pixmill.load_cifar_batch(made.dump(tmp_path / "batch", batch))


@settings(seeded, max_examples=250)
@given(st.integers(0, 5), st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_batch_is_read_or_refused_plainly(tmp_path_factory, protocol, changes):
    batch = {"data": list(made.noise(2, (12,))), "labels": np.arange(2), "filenames": ["a", b"b"], "shape": (3, 2, 2)}
    raw = bytearray(pickle.dumps(batch, protocol))
    for place, byte in changes:
        raw[place % len(raw)] = byte
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(raw)
    with contextlib.suppress(pixmill.DatasetError):
        ds = pixmill.open(path)
        assert len(ds.images) == len(ds.labels) == len(ds.keys)
