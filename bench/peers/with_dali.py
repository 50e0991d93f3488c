"""`python with_dali.py SRC OUT SIZE WORKERS`: NVIDIA DALI's reader, decoder and antialiased resize, on the CPU."""

import sys
from pathlib import Path

import numpy as np
from nvidia.dali import fn, pipeline_def, types

SIZE = int(sys.argv[3])
BATCH = 32


@pipeline_def(batch_size=BATCH, num_threads=int(sys.argv[4]), device_id=None)
def thumbnails(paths):
    files, _ = fn.readers.file(files=paths)
    images = fn.decoders.image(files, device="cpu", output_type=types.RGB, adjust_orientation=False)
    return fn.resize(images, size=[SIZE, SIZE], interp_type=types.INTERP_LINEAR, antialias=True)


if __name__ == "__main__":
    paths = sorted(map(str, Path(sys.argv[1]).glob("*/*")))
    rows = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
    pipeline = thumbnails(paths)
    for start in range(0, len(paths), BATCH):
        (batch,) = pipeline.run()
        # The reader fills the last batch from the first files.
        rows[start : start + BATCH] = batch.as_array()[: len(paths) - start]
    np.save(Path(sys.argv[2], "rows.npy"), rows)
