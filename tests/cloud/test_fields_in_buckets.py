"""Several fields in a bucket."""

import numpy as np
import pytest

import pixmill
from many_fields import COUNT, assert_whole, convert, make


@pytest.mark.parametrize("pack", [False, True])
def test_every_field_streams_from_a_bucket(bucket, tmp_path, pack):
    out = convert(make(tmp_path / "source"), tmp_path / "out", pack)
    pixmill.push(out, address := f"s3://{bucket.name}/fields")
    assert_whole(address, range(COUNT), ["train"])
    ours, theirs = (
        next(iter(pixmill.Loader(ds.subset([5, 2, 6]), size=16, fields=ds.fields)))[1]
        for ds in map(pixmill.open, (out, address))
    )
    np.testing.assert_equal(ours, theirs)
