"""The race as a picture: a panel for each size, and a bar for each contestant."""

from pathlib import Path

from matplotlib.figure import Figure


def draw_race(standings: dict[str, list[tuple[str, float, float]]], title: str, path: Path) -> None:
    """`standings` gives each panel's title its contestants: name, images a second and pooled dB."""
    figure = Figure(figsize=(5.5 * len(standings), 3.3), layout="constrained")
    figure.supxlabel(title, fontsize=9, color="#555555")
    for axes, (panel, entries) in zip(
        figure.subplots(1, len(standings), squeeze=False)[0], standings.items(), strict=True
    ):
        names, rates, decibels = zip(*sorted(entries, key=lambda entry: entry[1]), strict=True)
        bars = axes.barh(names, rates, 0.68, color=["#0b62a4" if name == "pixmill" else "#a9b1ba" for name in names])
        labels = [f"{rate:,.0f}  ({db:.0f} dB)" for rate, db in zip(rates, decibels, strict=True)]
        axes.bar_label(bars, labels, padding=4)
        axes.set_title(panel, loc="left", fontweight="bold")
        axes.set(xlim=(0, 1.38 * max(rates)), xticks=[])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=130, metadata={"Software": None})
