"""A saved state resumes on another number of ranks."""

import json
from collections import Counter
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixmill import Loader, UsageError, mix
from train.fabricate import fabricate, same_batches

STAGE = st.tuples(st.integers(1, 4), st.integers(1, 4), st.integers(0, 5), st.sampled_from(["1M", "1G"]))
"""The ranks, the batch size, the batches that each serves, and the memory."""


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    """Its rows are so large that "1M" gives windows of a few batches."""
    return fabricate(tmp_path_factory.mktemp("ranks"), 47, (3, 96, 96), labels=[0] * 30 + [1] * 12 + [2] * 5)


def indexes(batches):
    return Counter(index for batch in batches for index in batch[2].tolist())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    stages=st.lists(STAGE, min_size=2, max_size=4, unique_by=lambda stage: stage[0]),
    order=st.sampled_from(["plain", "shuffled", "balanced", "mixed"]),
    drop_last=st.booleans(),
)
def test_no_row_comes_twice_and_none_is_lost(ds, stages, order, drop_last):
    data = mix([ds.subset(slice(40)), ds.subset(slice(40, None))], (1, 1)) if order == "mixed" else ds
    options = {
        "shuffle": order != "plain",
        "balance": order == "balanced",
        "normalize": False,
        "with_index": True,
        "threads": 0,
    }
    epoch, served, state, may_be_left = indexes(Loader(data, 47, **options)), Counter(), None, 0
    for number, (ranks, size, batches, memory) in enumerate(stages, 1):
        own = {"world_size": ranks, "drop_last": drop_last, "memory": memory}
        loaders = [Loader(data, size, rank=rank, **own, **options) for rank in range(ranks)]
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            loader.set_epoch(0)
        shares = [indexes(islice(loader, None if number == len(stages) else batches)) for loader in loaders]
        assert order == "plain" or len({share.total() for share in shares}) == 1
        served += sum(shares, Counter())
        state = json.loads(json.dumps(loaders[0].state_dict()))
        if loaders[0].epoch:
            may_be_left = ranks * size - 1 if drop_last else (ranks - 1) * (order != "plain")
            break
    assert loaders[0].epoch == 1 and served <= epoch and (epoch - served).total() <= may_be_left


def test_the_rest_resumes_with_the_same_batches_and_the_next_epoch_is_whole(ds):
    first, second, third, fresh = (Loader(ds, 2, world_size=ranks) for ranks in (2, 3, 3, 3))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    next(rest := iter(second))
    third.load_state_dict(second.state_dict())
    fresh.set_epoch(1)
    assert same_batches(third, rest) and same_batches(third, fresh)


def test_a_finished_epoch_stays_finished_and_an_old_state_serves(ds):
    first, second = Loader(ds, 4, world_size=4), Loader(ds, 4)
    list(first)
    second.load_state_dict({k: v for k, v in first.state_dict().items() if k not in ("earlier", "weights")})
    assert second.epoch == 1 and len(list(second)) == 12
    with pytest.raises(UsageError, match="damaged"):
        second.load_state_dict({**first.state_dict(), "earlier": [3]})
