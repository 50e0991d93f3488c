"""Draws speed.png from the tables of benchmarks.md. It needs the `plot` extra."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent
OURS, THEIRS = "#00798c", "#b4bcc2"
PANELS = {
    "Converting a folder": ["JPEG to 32 px", "JPEG to 224 px", "PNG to 32 px", "PNG to 224 px"],
    "Loading for training, at 224 px": [
        "JPEG crops",
        "PNG crops",
        "random resized crop, flip, normalise",
        "timm's training recipe",
    ],
}
LABELS = {
    "JPEG crops": "JPEG pack",
    "PNG crops": "PNG pack",
    "random resized crop, flip, normalise": "one line,\ntorchvision",
    "timm's training recipe": "one line,\ntimm",
}


def table_rows():
    """Return each table row's cells by their column headings, under the text of its first cell."""
    rows = {}
    for block in (DOCS / "benchmarks.md").read_text("utf-8").split("\n\n"):
        if block.startswith("|"):
            headings, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines())
            rows |= {cells[0]: dict(zip(headings[1:], cells[1:], strict=True)) for cells in lines}
    return rows


def contest(row):
    """Return pixmill's rate, and the rate and name of its fastest peer."""
    rates = {name: int(cell.replace(",", "")) for name, cell in row.items() if cell.replace(",", "").isdigit()}
    ours = next(rate for name, rate in rates.items() if name.startswith("pixmill"))
    return ours, *max((rate, name) for name, rate in rates.items() if not name.startswith("pixmill"))


def draw_panel(axes, title, jobs, rows):
    for place, job in enumerate(jobs):
        ours, theirs, peer = contest(rows[job])
        bars = axes.barh([place - 0.2, place + 0.2], [ours, theirs], 0.38, color=[OURS, THEIRS])
        labels = axes.bar_label(bars, [f"{ours:,} pixmill, {rows[job]['lead']}", f"{theirs:,} {peer}"], padding=4)
        labels[0].set(color=OURS, weight="bold")
    axes.set_title(title, loc="left", weight="bold")
    axes.set_yticks(range(len(jobs)), [LABELS.get(job, job) for job in jobs])
    axes.set_xticks([])
    axes.set_xlim(0, axes.get_xlim()[1] * 1.55)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


if __name__ == "__main__":
    figure, rows = Figure((10, 3), layout="constrained"), table_rows()
    for axes, (title, jobs) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        draw_panel(axes, title, jobs, rows)
    figure.supxlabel("Images a second on two cores, against the fastest peer that was raced in each job", size=10)
    figure.savefig(DOCS / "speed.png", dpi=110)
