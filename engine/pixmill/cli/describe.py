"""Formats a dataset's summary as text, for `convert` and `info`."""

from collections.abc import Iterable, Mapping
from typing import Any

from pixmill.base.display import byte_size, printable
from pixmill.cli.output import table

_MOST_CLASSES = 30


def breakdown(counts: Mapping[str, int]) -> str:
    parts = [f"{count:,} {printable(name)}" for name, count in counts.items()]
    shown = ", ".join(parts[:8] + ["..."] * (len(parts) > 8))
    return f"{sum(counts.values()):,} ({shown})" if counts else "0"


def class_table(facts: Mapping[str, Any]) -> str:
    from pixmill.targets.kinds import kind_in

    def line(number: str, name: str, counts: list[int]) -> list[str]:
        return [number, name, *(f"{count:,}" for count in (*counts, sum(counts)))]

    splits, classes = list(facts["splits"]), facts["classes"]
    kind = kind_in(facts)
    tallies, words = facts["box_counts"] or facts.get("target_counts") or facts["class_counts"], kind.tally
    rows = [["id", words.heading, *splits, "all"]]
    for number, name in enumerate(classes[:_MOST_CLASSES]):
        rows.append(line(str(number), printable(name), [tallies[split][number] for split in splits]))
    if len(classes) > _MOST_CLASSES:
        rest = [sum(tallies[split][_MOST_CLASSES:]) for split in splits]
        rows.append(line("", f"({len(classes) - _MOST_CLASSES:,} more; see --json)", rest))
    if words.total:
        rows.append(line("", words.total, [sum(tallies[split]) for split in splits]))
    if words.bare and any(facts["unlabelled"].values()):
        rows.append(line("-1" * kind.is_the_label, words.bare, list(facts["unlabelled"].values())))
    if any(facts["placeholders"].values()):
        rows.append(line("-1", "(placeholders)", list(facts["placeholders"].values())))
    rows.append(line("", "all" if kind.is_the_label else "all images", list(facts["splits"].values())))
    return table(rows, "><" + ">" * (len(splits) + 1))


def fact_lines(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    lines = []
    if facts["imbalance"]:
        lines.append(("imbalance", f"{facts['imbalance']:.2f} (largest class over smallest)"))
    if fields := facts.get("fields"):
        lines.append(("fields", printable(", ".join(f"{name} ({own['kind']})" for name, own in fields.items()))))
    if columns := facts.get("columns"):
        lines.append(("columns", printable(", ".join(f"{name} ({own})" for name, own in columns.items()))))
    lines.append(("rejected", breakdown(facts["rejects"]) + ", listed in rejects.csv" * bool(facts["rejected"])))
    lines.append(("decoders", printable("; ".join(facts["decoders"].values()))))
    for dataset in facts["datasets"]:
        kind = " ".join(filter(None, ["packed", dataset.get("deep")]))
        if dataset["shape"]:
            channels, height, width = dataset["shape"]
            pixels = dataset.get("deep") or ("grey" if channels == 1 else "RGB")
            kind = f"{width}x{height} {pixels}, npy{' and CIFAR' * dataset['cifar']}"
        lines.append(("dataset", f"{printable(dataset['path'])} ({kind}, {byte_size(dataset['bytes'])})"))
        for name in ("mean", "std"):
            if dataset[name]:
                before = f"  (was {_levels(dataset[f'old_{name}'])})" if dataset.get(f"old_{name}") else ""
                lines.append((f"  {name}", _levels(dataset[name]) + before))
    return lines


def _levels(values: Iterable[float]) -> str:
    return " ".join(f"{value:.4f}" for value in values)
