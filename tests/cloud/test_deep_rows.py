"""Deep pixels in a bucket."""

import numpy as np
import pytest

import pixmill


@pytest.mark.parametrize("form", [{"size": 16}, {"pack": True}])
def test_deep_rows_stream_from_a_bucket(bucket, tmp_path, form):
    images = np.random.default_rng(0).integers(0, 65536, (6, 5, 16, 16), np.uint16)
    items = [(image, number) for number, image in enumerate(images)]
    pixmill.convert(items, tmp_path / "out", dtype="uint16", channels="all", split="train", workers=1, **form)
    pixmill.push(tmp_path / "out", address := f"s3://{bucket.name}/deep")
    ds = pixmill.open(address)
    ((batch, labels),) = pixmill.Loader(ds, size=16, normalize=False)
    np.testing.assert_array_equal(batch, images[labels])
    np.testing.assert_array_equal(ds[1][0], images[ds.labels[1]])
    assert ds.is_packed or ds.images[:2].dtype == np.uint16
