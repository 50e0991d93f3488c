"""A pack knows two files of one picture for twins, and draws its preview without decoding in full."""

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded, photo, rows_by_key, write_files
from pixmill.imaging import packing
from pixmill.store import preview as sheet

SAVED_TWICE = {
    "comment": (("JPEG", {}), ("JPEG", {"comment": b"tagged"})),
    "optimised": (("JPEG", {}), ("JPEG", {"optimize": True})),
    "progressive": (("JPEG", {}), ("JPEG", {"progressive": True})),
    "compression": (("PNG", {"compress_level": 1}), ("PNG", {"compress_level": 9})),
    "format": (("PNG", {}), ("BMP", {})),
}


def saved(root, way, suffix):
    kind, options = way
    return write_files(root, {f"{'ab'[n % 2]}/{n}{suffix}.jpg": encoded(photo(n), kind, **options) for n in range(20)})


def parted_twins(out):
    rows = rows_by_key(out)
    assert len(rows) == 40 and len({split for split, *_ in rows.values()}) > 1
    return [key for key in rows if rows[key][0] != rows[key.replace("_copy", "")][0]]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("ways", SAVED_TWICE.values(), ids=SAVED_TWICE)
def test_twins_share_a_split_also_after_an_edit(ways, exact, tmp_path):
    source = saved(saved(tmp_path / "source", ways[0], ""), ways[1], "_copy")
    out = pixmill.convert(source, tmp_path / "out", pack=True, exact=exact).out
    assert parted_twins(out) == []
    assert len({group for split in ("train", "test") for group in pixmill.open(out, split).details["group"]}) == 20
    pixmill.edit(out, split="train=0.4,val=0.3,test=0.3")
    assert parted_twins(out) == [] and pixmill.verify(out).ok


@pytest.mark.parametrize("ways", SAVED_TWICE.values(), ids=SAVED_TWICE)
def test_an_appended_twin_joins_the_first(ways, tmp_path):
    out = pixmill.convert(saved(tmp_path / "first", ways[0], ""), tmp_path / "out", pack=True).out
    pixmill.append(saved(tmp_path / "second", ways[1], "_copy"), out)
    assert parted_twins(out) == []


def test_a_filter_is_refused_where_nothing_is_resized_and_used_elsewhere(dump, tmp_path):
    with pytest.raises(pixmill.UsageError, match="--filter bicubic would have no effect"):
        pixmill.convert(dump, tmp_path / "out", pack=True, filter="bicubic")
    outs = [
        pixmill.convert(dump, tmp_path / name, pack=True, max_side=16, filter=name).out for name in ("box", "bicubic")
    ]
    assert not np.array_equal(*(pixmill.open(out).image(0) for out in outs))


def test_a_preview_decodes_few_pixels(tmp_path, monkeypatch):
    source = write_files(
        tmp_path / "source", {f"{'ac'[n % 2]}/{n}.jpg": encoded(photo(n, (1024, 768)), "JPEG") for n in range(12)}
    )
    out = pixmill.convert(source, tmp_path / "out", pack=True, split="train").out
    shapes, thumbnail = [], packing.thumbnail

    def watched(*arguments):
        shapes.append((found := thumbnail(*arguments))[0].shape)
        return found

    monkeypatch.setattr(packing, "thumbnail", watched)
    monkeypatch.setattr(sheet, "_MOST_PIXELS", 4_000_000)
    pixmill.edit(out, rename={"a": "b"})
    assert shapes == [(3, 48, 64)] * 6
    with Image.open(out / "preview.png") as preview:
        tiles = [np.asarray(preview.crop((220 + 68 * n, 12, 284 + 68 * n, 60)), float) for n in range(4)]
    ds = pixmill.open(out)
    first = Image.fromarray(ds.image(ds.labels.argmin()).transpose(1, 2, 0)).resize((64, 48), Image.BILINEAR)
    assert np.abs(tiles[0] - np.asarray(first)).mean() < 2
    assert [tile.std() > 0 for tile in tiles] == [True, True, True, False]
