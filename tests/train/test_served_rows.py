"""A training loader serves no -1 among real labels unless it is asked to, and never has only empty epochs."""

import numpy as np
import pytest

import pixmill
from pixmill import Augment, Loader, UsageError
from pixmill.store.split import PLACEHOLDER
from train.fabricate import fabricate, joined, same_batches

LABELS = [0, -1, 1, 2, -1, 0, 1, -1]
LABELLED = [0, 2, 3, 5, 6]


@pytest.fixture
def mixed(tmp_path):
    return fabricate(tmp_path, len(LABELS), labels=LABELS)


def rows_of(dataset, **options):
    return sorted(joined(Loader(dataset, 3, with_index=True, **options))[2])


@pytest.mark.parametrize("options", [{}, {"balance": [1] * 8}, {"augment": Augment(mixup=1)}, {"size": 4}])
def test_a_shuffled_epoch_leaves_out_unlabelled_rows(mixed, options):
    assert rows_of(mixed, **options) == LABELLED


@pytest.mark.parametrize("options", [{"unlabelled": True}, {"shuffle": False}])
def test_they_come_when_asked_for(mixed, options):
    assert rows_of(mixed, **options) == list(range(8))


def test_rows_that_all_lack_labels_are_served_whole(mixed):
    assert rows_of(mixed.subset(mixed.labels < 0)) == [0, 1, 2]


@pytest.mark.parametrize("batch_size", [3, 7])
def test_a_state_that_was_saved_with_unlabelled_rows_resumes_with_the_same_batches(mixed, batch_size):
    saver, resumed = Loader(mixed, batch_size, unlabelled=True), Loader(mixed, batch_size)
    next(iter(saver))
    state = saver.state_dict()
    for loader in (saver, resumed):
        loader.load_state_dict(state)
    assert resumed.state_dict() == state and same_batches([*resumed, *resumed], [*saver, *saver])
    for other in (Loader(mixed, batch_size, seed=1), Loader(mixed, batch_size, augment=Augment(mixup=1))):
        with pytest.raises(UsageError, match="another loader"):
            other.load_state_dict(state)
        assert sum(len(images) for images, _ in other) == len(LABELLED)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (3, {"world_size": 4}, "3 samples for 4 ranks; use fewer ranks"),
        (3, {"world_size": 4, "rank": 3, "balance": True}, "3 samples for 4 ranks"),
        (3, {"drop_last": True}, "batch_size of at most 3"),
        (3, {"drop_last": True, "shuffle": False}, "drop_last=False"),
        (7, {"drop_last": True, "world_size": 2}, "3 for each of 2 ranks"),
        (0, {}, "has no rows"),
    ],
)
def test_settings_that_make_every_epoch_empty_are_refused(tmp_path, rows, options, cause):
    with pytest.raises(UsageError, match=f"every epoch would be empty.*{cause}"):
        Loader(fabricate(tmp_path, rows), 4, **options)


def test_placeholders_alone_are_refused(tmp_path):
    with pytest.raises(UsageError, match="only placeholders"):
        Loader(fabricate(tmp_path, 2, labels=[-1, -1], flags=PLACEHOLDER))


def test_validation_serves_each_row_once_to_more_ranks_than_rows(tmp_path):
    ds = fabricate(tmp_path, 3)
    ranks = [pixmill.Loader(ds, shuffle=False, with_index=True, rank=rank, world_size=4) for rank in range(4)]
    assert np.concatenate([batch[2] for loader in ranks for batch in loader]).tolist() == [0, 1, 2]
    assert list(Loader(ds.subset([]), shuffle=False)) == []
