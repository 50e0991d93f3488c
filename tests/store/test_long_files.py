"""Long files bypass the page cache, and hold every byte that was synced."""

import hashlib

import numpy as np
import pytest

from pixmill.store import files
from pixmill.store.files import FileSet, wait_for_all


@pytest.mark.parametrize("kept", [0, 70_001])
def test_a_long_file_is_whole_at_each_sync_whatever_its_pieces(disk_path, monkeypatch, kept):
    monkeypatch.setattr(files, "_WRITE_BEHIND", 100_000)
    monkeypatch.setattr(files.DirectWriter, "suits", lambda _: True)
    data, path = np.random.default_rng(0).bytes(14 << 20), disk_path / "rows"
    path.write_bytes(data[:kept])
    with FileSet(disk_path, side_by_side=True) as written:
        file, start = written.extend("rows", path, kept), 0
        for number, length in enumerate([128, 200_001, 3, 0, 5000, 4096, 9 << 20, 1, 4 << 20, 77, len(data)]):
            file.write(data[start : (start := start + length)])
            if number % 2:
                wait_for_all(written.take_pending())
                file.sync()
                assert path.read_bytes() == data[:start]
        written.finish("rows")
        assert written.checksums["rows"].sha256 == hashlib.sha256(data).hexdigest()
    assert path.read_bytes() == data
