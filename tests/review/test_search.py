import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pixmill.review.mislabels import predict_out_of_fold
from pixmill.review.neighbours import link_neighbours


def signatures(vectors):
    return np.rint(127 * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.int8)


def search(vectors, verdict):
    looks = []

    def are_alike(left, right):
        looks.append(len(left))
        return np.full(len(left), verdict)

    _, roots = link_neighbours(signatures(vectors), np.arange(len(vectors)), are_alike, lambda *_: None)
    return roots, sum(looks)


@given(st.lists(st.integers(0, 30), max_size=60))
def test_close_signatures_and_no_others_are_joined(kinds):
    rng, kinds = np.random.default_rng(0), np.array(kinds, int)
    roots, _ = search(rng.normal(size=(31, 64))[kinds] + rng.normal(0, 0.1, (len(kinds), 64)), True)
    assert np.array_equal(roots[:, None] == roots, kinds[:, None] == kinds)


def test_copies_are_found_among_many_with_one_look_each():
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(20_000, 64))
    roots, looks = search(np.concatenate([vectors, vectors[:200] + rng.normal(0, 0.2, (200, 64))]), True)
    assert roots[20_000:].tolist() == list(range(200)) and looks == 200


def test_a_crowd_of_lookalikes_costs_a_few_looks_for_each_whatever_the_verdict():
    crowd = 1 + np.random.default_rng(2).normal(0, 0.15, (3000, 64))
    roots, looks = search(crowd, True)
    assert not roots.any() and looks < 2 * len(crowd)
    roots, looks = search(crowd, False)
    assert len(set(roots)) == len(crowd) and looks < 5 * len(crowd)


def test_no_label_vouches_for_itself():
    # With more dimensions than vectors, a classifier that had seen these random labels would agree with them all.
    rng = np.random.default_rng(3)
    margins = predict_out_of_fold(rng.normal(size=(200, 400)), rng.integers(2, size=200), np.arange(200) % 5)[3]
    assert 0.35 < (margins > 0).mean() < 0.65


def test_a_rare_class_is_not_doubted_and_one_within_a_single_fold_is_not_judged():
    rng, labels = np.random.default_rng(4), np.repeat([0, 1, 2], [500, 10, 5])
    vectors = rng.normal(size=(3, 16))[labels] + rng.normal(0, 0.4, (515, 16))
    margins = predict_out_of_fold(vectors, labels, np.where(labels == 2, 0, np.arange(515) % 5))[3]
    assert (margins[:510] < 0).all() and np.isnan(margins[510:]).all()
