"""`python with_img2dataset.py SRC OUT SIZE WORKERS`: local files to Parquet, without its hashing and EXIF reading.

It cannot stretch or store raw pixels, so it crops the centre and stores JPEGs at its default quality.
"""

import math
import os
import sys
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing would otherwise ask the network for a newer version.

if __name__ == "__main__":
    from img2dataset import download

    out, workers = Path(sys.argv[2]), int(sys.argv[4])
    paths = sorted(Path(sys.argv[1]).absolute().glob("*/*"))
    (out / "urls.txt").write_text("\n".join(path.as_uri() for path in paths))
    download(
        str(out / "urls.txt"),
        image_size=int(sys.argv[3]),
        output_folder=str(out / "shards"),
        output_format="parquet",
        resize_mode="center_crop",
        processes_count=workers,
        thread_count=1,  # Its 256 are for a network; on local files they only contend.
        number_sample_per_shard=math.ceil(len(paths) / workers),
        extract_exif=False,
        compute_hash=None,
    )
