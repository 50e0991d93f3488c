import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pixmill.train.order import Order, balanced

quick = settings(deadline=None, derandomize=True, max_examples=60)
counts = st.integers(0, 40) | st.integers(2000, 9000)


def share(order, epoch, window):
    return np.concatenate([np.zeros(0, np.int64), *order.windows(epoch, window)])


@quick
@given(counts, st.integers(1, 5), st.integers(0, 99), st.data())
def test_shuffled_ranks_are_disjoint_and_equal_whatever_their_windows(samples, world, epoch, data):
    orders = [Order(samples, 3072, True, 7, rank, world) for rank in range(world)]
    shares = [share(order, epoch, data.draw(st.integers(1 + samples // 50, samples + 1))) for order in orders]
    assert [len(part) for part in shares] == [len(order) for order in orders] == [samples // world] * world
    served = np.concatenate(shares).tolist()
    assert len(set(served)) == len(served) and set(served) <= set(range(samples))


@quick
@given(counts, st.integers(1, 5), st.integers(50, 500))
def test_unshuffled_ranks_together_serve_each_sample_once_in_order(samples, world, window):
    shares = [share(Order(samples, 3072, False, 0, rank, world), 3, window) for rank in range(world)]
    assert np.concatenate(shares).tolist() == list(range(samples))
    assert np.ptp([len(part) for part in shares]) <= 1


@quick
@given(st.integers(5, 3000), st.integers(2, 5), st.integers(0, 99))
def test_other_samples_sit_out_the_next_epoch(samples, world, epoch):
    def left_out(epoch):
        served = [share(Order(samples, 3072, True, 1, rank, world), epoch, samples) for rank in range(world)]
        return set(range(samples)) - set(np.concatenate(served).tolist())

    assert len(left_out(epoch)) == samples % world
    assert not left_out(epoch) & left_out(epoch + 1)


def test_the_order_is_the_same_on_every_machine():
    assert share(Order(10, 3072, True, 0, 0, 1), 0, 10).tolist() == [3, 5, 2, 8, 7, 6, 1, 4, 9, 0]


def test_seed_and_epoch_are_not_added_together():
    first, second = (share(Order(50, 3072, True, seed, 0, 1), epoch, 50) for seed, epoch in ((0, 1), (1, 0)))
    assert first.tolist() != second.tolist()


def test_a_window_is_a_few_long_runs_and_brings_new_batch_mates():
    order = Order(200_000, 3072, True, 0, 0, 1)
    for window in order.windows(0, 20_000):
        assert np.count_nonzero(np.diff(np.sort(window)) > 1) <= 20_000 // 341 + 2
        assert np.ptp(window[:256]) > 100_000
    batches = np.empty((2, 200_000), np.int64)
    for epoch in (0, 1):
        batches[epoch, share(order, epoch, 20_000)] = np.arange(200_000) // 250
    meetings = np.unique(batches[0] * 1000 + batches[1], return_counts=True)[1]
    assert (meetings * (meetings - 1)).sum() / (200_000 * 249) < 0.01


@quick
@given(st.lists(st.sampled_from([0, 0, 0, 0, 0, 1, 1, 4]), max_size=200), st.integers(0, 9))
def test_balancing_evens_the_classes_and_the_items_within_each(labels, epoch):
    labels = np.array(labels, np.int64)
    picks = balanced(labels, 0, epoch)
    assert len(picks) == len(labels)
    repeats = np.bincount(picks, minlength=len(labels))
    for label in set(labels):
        assert abs(repeats[labels == label].sum() - len(labels) / len(set(labels))) < 1
        assert np.ptp(repeats[labels == label]) <= 1
