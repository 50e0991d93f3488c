import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixmill import UsageError
from pixmill.store.folds import assign_folds
from train.fabricate import fabricate

quick = settings(deadline=None, derandomize=True)


@pytest.mark.parametrize("index", [[5, -1, 5, 0], slice(3, 15, 4), np.arange(20) % 3 == 1, []])
def test_a_subset_reads_like_the_rows_that_it_chose(tmp_path, index):
    ds = fabricate(tmp_path)
    view, images = pickle.loads(pickle.dumps(ds.subset(index))), ds.images[index]
    assert (len(view), view.images.shape, view.mean, view.classes) == (len(images), images.shape, ds.mean, ds.classes)
    assert np.array_equal(view.labels, ds.labels[index]) and view.keys == ds.keys[index]
    for part in (np.s_[:], np.s_[1:, 0], np.s_[..., 2], np.s_[:, [0, 1], :, [2, 3]]):
        assert np.array_equal(view.images[part], images[part])
    assert [image.tobytes() for image, _ in view] == [image.tobytes() for image in images]
    assert np.array_equal(view.subset(slice(None, None, -1)).images, images[::-1])


def test_a_subset_holds_and_pickles_no_pixels(tmp_path):
    ds = fabricate(tmp_path, 50, (3, 32, 32))
    view = ds.subset(range(40)).subset(range(10, 30))
    assert np.shares_memory(view[0][0], ds.images[10]) and len(pickle.dumps(view)) < 3072


@pytest.mark.parametrize("wrong", [[20], [-21], [True], [0.5], [[1]], 3])
def test_a_wrong_index_is_refused(tmp_path, wrong):
    with pytest.raises(UsageError, match="subset"):
        fabricate(tmp_path).subset(wrong)


@quick
@given(st.lists(st.integers(-1, 6), max_size=120), st.integers(2, 7))
def test_without_groups_folds_are_even_in_each_class_and_in_all(labels, count):
    labels = np.array(labels, np.int64)
    folds = assign_folds(labels, np.zeros(len(labels), np.uint64), count, 0)
    for chosen in (folds, *(folds[labels == label] for label in set(labels))):
        assert np.ptp(np.bincount(chosen, minlength=count)) <= 1


@quick
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 25)), min_size=1, max_size=80), st.integers(2, 5))
def test_no_group_is_divided_and_no_fold_stays_empty(items, count):
    labels, groups = np.array(items).T
    folds = assign_folds(labels, groups.astype(np.uint64), count, 0)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert len(set(folds)) == min(count, len(set(groups)))


def test_folds_of_groups_are_stratified_and_leave_out_placeholders(tmp_path):
    groups = np.random.default_rng(0).integers(1, 150, 600)
    ds = fabricate(tmp_path, 600, labels=groups % 5 // 4, groups=groups, flags=[2] * 10 + [0] * 590)
    folds = ds.folds(4)
    assert sorted(np.concatenate([held.rows for _, held in folds])) == list(range(10, 600))
    for train, held in folds:
        assert sorted([*train.rows, *held.rows]) == list(range(10, 600))
        assert not set(train.details["group"]) & set(held.details["group"])
        assert np.bincount(held.labels) == pytest.approx(np.bincount(ds.labels[10:]) / 4, abs=2)
    assert list(folds[0][1].rows) == list(ds.folds(4)[0][1].rows) != list(ds.folds(4, seed=1)[0][1].rows)


def test_too_few_groups_for_the_folds_are_refused(tmp_path):
    with pytest.raises(UsageError, match="2 independent"):
        fabricate(tmp_path, groups=[1, 2] * 10).folds(3)
