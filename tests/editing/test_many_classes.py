"""The work of an edit grows in step with the number of classes."""

import sys

import pixmill
from making import class_folders


def count_lines_run(action):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if "editing" in frame.f_code.co_filename else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return count


def test_four_times_the_classes_take_at_most_five_times_the_steps(tmp_path):
    source = class_folders(tmp_path / "src", {"c0": 2, "c1": 2})

    def steps(classes):
        names = [f"c{number}" for number in range(classes)]
        out = pixmill.convert(source, tmp_path / f"{classes}", classes=names, workers=1).out
        return count_lines_run(lambda: pixmill.edit(out, rename={name: f"{name}x" for name in names}, dry_run=True))

    few = steps(100)
    assert steps(400) < 5 * few
