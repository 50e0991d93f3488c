"""Renders the audit as one HTML page, with its pictures embedded and no scripts."""

import gc
from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from PIL import Image

from pixmill.base.columns import rank_within
from pixmill.base.display import counted, printable
from pixmill.base.hashing import draw
from pixmill.base.version import __version__
from pixmill.preview.overlays import overlay_sheet, row_tiles, to_picture
from pixmill.review.findings import KINDS
from pixmill.review.mislabels import Doubts
from pixmill.review.result import Audit, RankedLabel
from pixmill.review.rows import AllRows
from pixmill.review.template import PAGE
from pixmill.store.preview import MAX_CLASSES

_MOST_SHOWN = 60
_MOST_LISTED_CLASSES = 2000
_SAMPLES = 8
_OVERLAID_SAMPLES = 4
_LOSSLESS_UP_TO = 48
_LARGEST_SIDE = 160
_MOST_CHARACTERS = 600


def render_page(audit: Audit, rows: AllRows, doubts: Doubts | None) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_as_text)
    environment.filters.update(counted=counted, number="{:,}".format, curve=_curve)
    sections = []
    for kind, count in audit.findings.counts.items():
        if count:
            shown = audit.findings.of_kind(kind, _MOST_SHOWN)
            cases = [(finding, *pair) for finding, pair in zip(shown, shown.pairs(), strict=True)]
            sections.append({"id": kind.replace(" ", "-"), "title": KINDS[kind], "count": count, "cases": cases})
    plain_look = "small" if max(rows.manifest.size) <= _LOSSLESS_UP_TO else "large"
    page = environment.from_string(PAGE).render(
        audit=audit,
        name=audit.path.resolve().name,
        sections=sections,
        lesser_doubts=_lesser_doubts(audit, doubts)[:_MOST_SHOWN],
        samples=_samples(rows),
        picture=lambda row: _picture(rows, row),
        keys=rows.keys,
        words=lambda row: rows.targets.overlay(row).text(rows.manifest.classes)[:_MOST_CHARACTERS],
        kind=rows.kind,
        look="overlaid" if rows.is_overlaid else plain_look,
        most_classes=_MOST_LISTED_CLASSES,
        most_sampled=MAX_CLASSES,
        version=__version__,
        **audit.facts,
    )
    gc.collect()  # A cycle in Jinja's macros keeps the dataset open, and Windows cannot change open files.
    return page


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _lesser_doubts(audit: Audit, doubts: Doubts | None) -> list[tuple[RankedLabel, int]]:
    """Return the labels that the model disagrees with, but not firmly enough for the CSV, each with its row."""
    ranked = zip(audit.label_ranking, doubts.rows if doubts else (), strict=False)
    return [(label, row) for label, row in ranked if not label.listed and label.rival_chance > label.label_chance]


def _samples(rows: AllRows) -> list[dict[str, Any]]:
    """Return random rows of each class, so that an unshuffled dataset does not show only its start."""
    members, labels = rows.memberships()
    pairs = np.unique((members * (MAX_CLASSES + 1) + labels + 1)[labels < MAX_CLASSES])
    members, labels = pairs // (MAX_CLASSES + 1), pairs % (MAX_CLASSES + 1) - 1
    most = _OVERLAID_SAMPLES if rows.is_overlaid else _SAMPLES
    most *= 1 if rows.kind.label_serves or len(rows.manifest.classes) > 1 else 4
    chosen = rank_within(labels, draw(pairs, "samples")) < most
    members, labels = members[chosen], labels[chosen]
    return [
        {"id": label, "name": rows.class_name(label), "rows": members[labels == label].tolist()}
        for label in sorted(set(labels.tolist()), key=lambda label: (label < 0, label))
    ]


def _picture(rows: AllRows, row: int) -> str:
    picture, buffer = to_picture(rows.images(np.array([row]))[0]), BytesIO()
    if not rows.manifest.row_shape:
        sides = np.ceil(rows.sizes[row] * picture.width / rows.sizes[row].max()).astype(int).tolist()
        picture = picture.resize(sides, Image.Resampling.BILINEAR)
    if not rows.is_overlaid:
        picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE), Image.Resampling.BICUBIC)
    else:
        picture = overlay_sheet([(picture, row_tiles(rows.fields, row, lambda name: rows.pixels(name, row)))])
    kind = "png" if max(picture.size) <= _LOSSLESS_UP_TO else "jpeg"
    picture.save(buffer, kind, quality=80)
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"


def _curve(counts: list[int], channels: list[list[int]]) -> str:
    """Return the SVG points of one channel's histogram.

    A spike, as from padding, runs off the top and does not flatten the rest.
    """
    top = 1.1 * max(1, *(sorted(channel)[-4] or max(channel) for channel in channels))
    return " ".join(f"{level},{100 - 100 * min(count / top, 1):.1f}" for level, count in enumerate(counts))
