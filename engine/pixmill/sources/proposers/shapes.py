"""Finds out whether a source has boxes or masks, by trying each format in turn."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pixmill.base.display import examples, printable
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.sources.description.schema import COCO_KEYS
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.proposers import mask_pairs
from pixmill.sources.proposers.draft import Draft, classes_or_shapes
from pixmill.sources.proposers.levels import Layout
from pixmill.sources.report import Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.roots import Root


def propose(root: Root, request: Request) -> list[Draft]:
    """Return the drafts of the first format that fits a source."""
    fallback: dict[str, Flags] = {} if request.kind else {"for the images without their boxes": {"boxes": False}}
    try:
        drafts = next(filter(None, ([*filter(None, each)] for each in _attempts(root, request))), [])
    except SourceError as error:
        raise AmbiguityError(str(error), fallback) from None
    for draft in drafts:
        draft.is_unasked &= request.kind is None
        draft.fallback = fallback if draft.target["kind"] == "boxes" else {}
    return drafts


def _attempts(root: Root, request: Request) -> Iterator[Sequence[Draft | None]]:
    """Yield what each format makes of a source, the surest first."""
    has_masks, needs_shapes = request.recipe.task == "masks", request.recipe.task in COCO_KEYS
    if has_masks:
        yield [mask_pairs.propose(root, request)]
    if len(with_suffix(root.tree.others, (b".txt", b".json", b".xml", b".csv", b".tsv"))):
        from pixmill.sources.proposers import documents, sidecars, yolo

        yield [sidecars.propose_outlines(root, root, [""], request)] if has_masks else []
        yield documents.propose_found(root, ["coco"], request) if needs_shapes else []
        if len(with_suffix(root.tree.others, (b".txt",))):
            yield [yolo.propose_found(root, request) or sidecars.propose_yolo(root, request)]
        if not needs_shapes:
            yield documents.propose_found(root, ["coco"], request)
            yield from ([sidecars.propose_boxes(root, form, request)] for form in sidecars.IN_PIXELS)
            yield documents.propose_found(root, documents.FORMATS[1:], request)
    is_open = request.kind is None and not request.labels and request.recipe.source.label_column != "none"
    if is_open and (draft := mask_pairs.propose(root, request)):
        with suppress(SourceError):
            if len(classes := sorted(Layout(root.tree, str(root.path)).classes)) > 1:
                told = f"{printable(root.path)}: its folders {examples(classes, len(classes))} may be classes"
                error = classes_or_shapes(told, "masks")
                request.report.ambiguities.insert(0, Ambiguity(Risk.ROWS, str(error), error.choices))
        yield [draft]


def propose_named(root: Root, masks: Sequence[Path], request: Request) -> Draft:
    """Return the draft for the masks or outlines that `--masks` names."""
    from pixmill.sources.proposers.sidecars import propose_outlines

    home, places = mask_pairs.named_places(root, masks, request)
    if draft := mask_pairs.propose_named(root, home, places, request) or propose_outlines(root, home, places, request):
        return draft
    held = sorted(
        name
        for names in (home.tree.paths, home.tree.others.names)
        for name in names[:1000]
        if name.startswith(tuple(places))
    )
    has = f"it has {examples(held, 1, 1)}" if held else "it is empty"
    raise SourceError(
        f"{printable(masks[0])}: no file in it is named as an image is ({has}, and the source has "
        f"{examples(root.tree.paths, 1, 1)}); write a description that says how the names go together"
    )
