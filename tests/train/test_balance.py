import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixmill import Loader, UsageError
from pixmill.train.order import weighted
from train.fabricate import fabricate, joined, same_batches


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return fabricate(tmp_path_factory.mktemp("skewed"), 108, labels=[0] * 64 + [1] * 36 + [2] * 4 + [-1] * 4)


@pytest.mark.parametrize(
    ("balance", "counts"),
    [("sqrt", [52, 39, 13]), ([1, 0, 3], [26, 0, 78]), (np.array([0.5, 0.25, 0.25]), [52, 26, 26])],
)
def test_each_class_gets_the_share_of_its_weight(ds, balance, counts):
    loader = Loader(ds, 16, balance=balance, with_index=True)
    (_, labels, index), (_, _, later) = joined(loader), joined(loader)
    assert np.bincount(labels).tolist() == counts and sorted(index) != sorted(later)
    for label in np.flatnonzero(counts):
        assert np.ptp(np.bincount(index, minlength=108)[ds.labels == label]) <= 1


def test_weights_of_samples_follow_the_order_of_a_subset_and_need_no_labels(ds):
    view = ds.subset([107, 3, 50, 0, 106, 9])
    loader = Loader(view, balance=[3, 0, 1, 0, 0, 2], with_index=True, unlabelled=True)
    assert sorted(joined(loader)[2]) == [0, 0, 0, 2, 5, 5]


@given(st.lists(st.sampled_from([0, 1e-9, 0.3, 1, 7, 1e9]), min_size=1, max_size=30).filter(any), st.integers(0, 99))
def test_an_item_comes_as_often_as_its_weight_says_to_within_one(weights, epoch):
    weights = np.array(weights, float)
    counts = np.bincount(weighted(weights, 0, epoch), minlength=len(weights))
    assert counts.sum() == len(weights) and not counts[weights == 0].any()
    assert abs(counts - weights / weights.sum() * len(weights)).max() < 1


def test_a_light_item_comes_in_its_share_of_the_epochs():
    assert 70 < sum(0 in weighted(np.array([0.1, 1.4, 1.5]), 0, epoch) for epoch in range(1000)) < 130


def test_a_state_holds_for_the_same_weights_alone(ds):
    loader, resumed = Loader(ds, 16, balance="sqrt"), Loader(ds, 16, balance="sqrt")
    next(batches := iter(loader))
    resumed.load_state_dict(state := json.loads(json.dumps(loader.state_dict())))
    assert same_batches(resumed, batches)
    for other in (True, [1, 2, 3]):
        with pytest.raises(UsageError, match="balance was"):
            Loader(ds, 16, balance=other).load_state_dict(state)


@pytest.mark.parametrize(
    "balance",
    ["log", "1", 0.5, 2, [], [1, 2], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, np.inf, 1], {0: 1}, [[1], [2], [3]]],
)
def test_other_balances_are_refused(ds, balance):
    with pytest.raises(UsageError, match="balance takes"):
        Loader(ds, balance=balance)


def test_weights_that_leave_nothing_are_refused(ds):
    with pytest.raises(UsageError, match="weight 0 to all"):
        Loader(ds.subset(ds.labels == 0), balance=[0, 1, 1])
