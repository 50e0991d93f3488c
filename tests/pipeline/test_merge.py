"""The merge reads shards a window at a time, gives their room back, and loses no row when it is cut off."""

import errno
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import pixmill
from making import class_folders, encoded, photo, sums, write_files
from pixmill.pipeline.decode import restoring
from pixmill.pipeline.decode.order import final_order, stored_order
from pixmill.pipeline.decode.shards import Span, gaps, plan_shards
from pixmill.pipeline.merge import shard_rows
from pixmill.settings.recipe import Recipe
from pixmill.store import writer
from pixmill.store.streaming import RowSource, stream_rows

SHAPE = (1, 100, 100)


@pytest.mark.parametrize(("shards", "files_left"), [(5, 5), (150, 12)])
def test_windows_give_every_row_in_order_through_one_level_or_two(tmp_path, shards, files_left):
    chance = np.random.default_rng(0)
    rows, order, bins = chance.integers(0, 256, (600, *SHAPE), np.uint8), chance.permutation(600), np.arange(600) % 3
    for start in range(0, 600, 600 // shards):
        span = Span(start, start + 600 // shards)
        np.save(span.file(tmp_path, "rows0"), rows[span.entries][stored_order(order[span.entries])])
    recipe = Recipe(sizes=((100, 100),), gray=True)
    decoded = SimpleNamespace(scratch=tmp_path, recipe=recipe, sort_keys=order, outcomes=np.zeros(600))
    extents, window = shard_rows.shard_rows(decoded, 0, memory=1 << 20)
    assert len(list(tmp_path.iterdir())) == files_left
    seen, sequence = dict.fromkeys(range(3), b""), final_order(order)
    for _, by_bin in stream_rows(RowSource(extents.lengths, extents.read, window), sequence, bins, held=1):
        assert sum(map(len, by_bin.values())) <= (1 << 20) + rows[0].size
        seen |= {number: seen[number] + data.tobytes() for number, data in by_bin.items()}
    assert seen == {number: rows[sequence[bins[sequence] == number]].tobytes() for number in range(3)}


SETTINGS = {"size": [32, 40], "dedupe": True, "workers": 1}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A source with rejects and copies, and the checksums of its larger size."""
    source = class_folders(tmp_path_factory.mktemp("merge") / "src", {"a": 40, "b": 40})
    copies = {f"b/copy{n}.png": (source / f"a/{n}.png").read_bytes() for n in range(8)}
    write_files(source, {**copies, **{f"a/bad{n}.png": b"no" for n in range(4)}})
    return source, sums(pixmill.convert(source, source.parent / "whole", **SETTINGS).out / "40")


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(writer, "_LEAST_RELEASE", 1)
    monkeypatch.setattr(shard_rows, "LEAST_WINDOW", 6000)
    monkeypatch.setattr(shard_rows, "_LEAST_STRETCH", 1)


def cut_off(source, out, monkeypatch, cuts):
    """Fail once files have been shortened so many times. Returns the bytes of rows in the shards."""
    left, truncate = iter(range(cuts)), os.truncate

    def failing(*arguments):
        if next(left, None) is None:
            raise OSError(errno.EIO, "cut off")
        truncate(*arguments)

    with monkeypatch.context() as patch, pytest.raises(pixmill.RunError, match="cut off"):
        patch.setattr(os, "truncate", failing)
        pixmill.convert(source, out, **SETTINGS)
    return sum(path.stat().st_size for path in out.glob(".pixmill/shards/*.rows*"))


def test_a_merge_that_gave_room_back_resumes_without_decoding(job, tmp_path, monkeypatch):
    source, expected = job
    sizes = [cut_off(source, tmp_path / str(cuts), monkeypatch, cuts) for cuts in (0, 7, 25)]
    assert sizes[0] > sizes[1] > sizes[2]
    for out in tmp_path.iterdir():
        assert pixmill.convert(source, out, **SETTINGS).decoded == 0
        assert sums(out / "40") == expected


def test_restoring_shards_can_be_cut_off_too_and_a_refused_command_loses_nothing(job, tmp_path, monkeypatch):
    source, expected = job
    monkeypatch.setattr(restoring, "_STEPS", 4)
    least = cut_off(source, tmp_path, monkeypatch, 25)
    with pytest.raises(pixmill.RunError, match="--seed"):
        pixmill.convert(source, tmp_path, seed=1, **SETTINGS)
    assert cut_off(source, tmp_path, monkeypatch, 3) > least
    assert pixmill.convert(source, tmp_path, **SETTINGS).decoded == 0
    assert sums(tmp_path / "40") == expected


def test_rows_that_were_lost_with_the_staged_files_are_decoded_again(job, tmp_path, monkeypatch):
    source, expected = job
    cut_off(source, tmp_path, monkeypatch, 7)
    shutil.rmtree(tmp_path / ".pixmill/staged")
    assert pixmill.convert(source, tmp_path, **SETTINGS).decoded > 0
    assert sums(tmp_path / "40") == expected


@pytest.mark.parametrize("cuts", [3, 25])
def test_packed_rows_and_their_index_are_restored_too(job, tmp_path, monkeypatch, cuts):
    photos = {f"a/{n}.jpg": encoded(photo(n, (200 + n, 160)), "JPEG", quality=98) for n in range(20)}
    source = write_files(shutil.copytree(job[0], tmp_path / "src"), photos)
    monkeypatch.setitem(SETTINGS, "size", None)
    monkeypatch.setitem(SETTINGS, "pack", True)
    cut_off(source, tmp_path / "out", monkeypatch, cuts)
    assert pixmill.convert(source, tmp_path / "out", **SETTINGS).decoded == 0
    assert sums(tmp_path / "out") == sums(pixmill.convert(source, tmp_path / "whole", **SETTINGS).out)


def test_shards_cover_what_is_left_and_shrink_toward_the_end():
    todo = gaps([Span(0, 10), Span(500, 700)], 5000)
    shards = list(plan_shards(todo, np.full(5000, 100_000), Recipe(), workers=2))
    assert [index for shard in shards for index in range(*shard)] == [*range(10, 500), *range(700, 5000)]
    assert shards[-1].length * 20 < shards[0].length
