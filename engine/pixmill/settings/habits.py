"""Advice for the flags and keywords that people bring along from other tools."""


def _table(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


CONVERT_HABITS = _table(
    {
        "dry_run n": "`pixmill inspect` takes the same sources and settings, shows the result, and writes nothing",
        "num_workers num_proc processes processes_count threads jobs n_jobs j": "use --workers",
        "image_size img_size imgsz resize resolution width height": "use --size, with N or WxH",
        "resize_mode center_crop": "use --fit, with stretch, crop or letterbox",
        "interpolation resample": "use --filter",
        "grayscale greyscale": "use --gray",
        "overwrite force f": "--restart replaces an existing dataset",
        "resume": "an interrupted conversion resumes when you run it again",
        "recursive r": "folders are always searched to any depth",
        "val_split validation_split test_size train_size": "use --split, with shares such as train=0.9,val=0.1",
        "input input_dir i output output_dir output_folder out_dir o": "name the sources first, then the output folder",
        "output_format": "convert first, and `pixmill export` then writes other formats",
    }
)
"""Maps a keyword, or a flag without its dashes, to advice that is worded for the command line."""

LOADER_HABITS = _table(
    {
        "num_workers workers persistent_workers prefetch_factor multiprocessing_context worker_init_fn": (
            "it works on `threads`, so leave it out"
        ),
        "collate_fn": "pass `augment` or `transform`, or use TorchDataset in a DataLoader",
        "sampler batch_sampler generator": "`shuffle`, `seed` and `balance` choose the order",
        "pin_memory device": "pixmill.torch.TorchLoader takes it, and yields tensors",
        "num_replicas distributed": "pass `rank` and `world_size`",
        "image_size img_size imgsz input_size": "use `size`",
    }
)
