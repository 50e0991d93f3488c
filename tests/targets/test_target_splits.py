import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pixmill.base.hashing import draw
from pixmill.pipeline.placement.quotas import assign_splits
from pixmill.pipeline.placement.strata import assign_overlapping, count_held
from pixmill.targets.tags import Tags
from pixmill.targets.values import Values

RATIOS = (0.8, 0.1, 0.1)


def strata_of(marks):
    return Tags.of_pairs(*np.nonzero(marks), len(marks)).strata()


def divide(marks, groups, seed=0, placed=None):
    placed = np.full(len(marks), -1) if placed is None else placed
    strata, free = strata_of(marks), placed < 0
    return assign_overlapping(strata.take(free), groups[free], RATIOS, seed, count_held(strata, placed))


def long_tail(seed, rows=3000, tags=200):
    random = np.random.default_rng(seed)
    marks = random.random((rows, tags)) < 0.4 / np.arange(1, tags + 1) ** 1.2
    for tag in range(tags):
        marks[random.choice(rows, 3, replace=False), tag] = True
    return marks, draw(np.arange(rows), "key")


@given(st.integers(0, 1000))
def test_each_tag_has_its_share_and_rare_ones_reach_every_split(seed):
    marks, groups = long_tail(seed, 1000, 30)
    splits = divide(marks, groups, seed)
    counts = np.stack([marks[splits == split].sum(axis=0) for split in range(3)], axis=1)
    assert counts.all()
    assert abs(counts - marks.sum(axis=0)[:, None] * RATIOS).max() <= 4
    assert abs(np.bincount(splits) / len(splits) - RATIOS).max() < 0.02


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(0, 20)), min_size=1, max_size=60), st.randoms())
def test_groups_hold_and_the_order_of_rows_is_of_no_account(rows, random):
    bits, names = np.array(rows).T
    marks, groups = bits[:, None] >> np.arange(8) & 1, draw(names, "key")
    splits, order = divide(marks, groups), random.sample(range(len(rows)), len(rows))
    assert len({*zip(names, splits, strict=True)}) == len({*names})
    assert (divide(marks[order], groups[order]) == splits[order]).all()
    assert (marks[splits == 0].any(axis=0) == marks.any(axis=0)).all()


def test_newcomers_go_where_their_tags_lack_and_seeds_differ():
    marks, groups = np.ones((10, 1), bool), draw(np.arange(10), "key")
    assert sorted(divide(marks, groups, placed=np.array([0] * 8 + [-1] * 2))) == [1, 2]
    marks, groups = long_tail(0)
    assert (divide(marks, groups, 1) != divide(marks, groups, 2)).mean() > 0.2


@given(st.integers(0, 1000))
def test_each_quantile_of_the_values_has_its_share(seed):
    numbers = np.random.default_rng(seed).lognormal(0, 2, (1000, 1)).astype(np.float32)
    numbers[:100], numbers[100:300] = np.nan, 0
    splits = assign_splits(Values(numbers).strata(), draw(np.arange(1000), "key"), RATIOS, seed)
    for part in np.argsort(numbers[:, 0]).reshape(10, 100)[[[0, 1], [2, 3], [4, 5], [7, 8], [9, 9]]]:
        assert abs(np.bincount(splits[part.ravel()]) / 200 - RATIOS).max() <= 0.02
