"""Benchmark corpora, made from a folder of photos or from drawn ones."""

import random
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

from PIL import Image, ImageChops
from PIL.JpegImagePlugin import get_sampling

from pixmill.imaging.sample import draw_sample

CLASSES = 10
_SAVING = {
    "progressive": (".jpg", {"quality": 90, "progressive": True}),
    "jpeg64": (".jpg", {"quality": 90}),
    "12mp": (".jpg", {"quality": 92}),
    "bmp": (".bmp", {}),
    "tiff": (".tif", {"compression": "tiff_lzw"}),
    "webp": (".webp", {"quality": 85, "method": 2}),
}


def photos_in(folder: Path | None, work: Path) -> list[Path]:
    if folder is None:
        folder = work / "drawn"
        draw_sample(folder, count=250, size=(500, 375))
    photos = sorted(path.absolute() for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        raise SystemExit(f"{folder}: holds no JPEG files")
    return photos


def shifted(image: Image.Image, number: int) -> Image.Image:
    """Return a different picture for each `number`, with the photo's own size, detail and grid of JPEG blocks."""
    across, down = max(1, image.width // 16), max(1, image.height // 16)
    rows, columns = divmod(number * 7919 % (across * down), across)
    return ImageChops.offset(image, 16 * columns, 16 * rows)


def _sheet(photos: list[Path], number: int) -> Image.Image:
    sheet = Image.new("RGB", (4000, 3000))
    for tile, path in enumerate(random.Random(number).choices(photos, k=64)):
        sheet.paste(_photo(path, (500, 375)), (tile % 8 * 500, tile // 8 * 375))
    return sheet


@lru_cache(maxsize=256)
def _photo(path: Path, size: tuple[int, int] | None = None) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB").resize(size or image.size, Image.LANCZOS)


def _regions(image: Image.Image) -> Image.Image:
    """A mask of a few smooth regions that follow the photo."""
    coarse = image.convert("L").resize((8, 6), Image.BOX).resize(image.size, Image.BICUBIC)
    return coarse.point(lambda level: level // 48)


def _write(kind: str, photos: list[Path], folder: Path, number: int) -> None:
    turn, photo = number // len(photos), photos[number % len(photos)]
    stem = folder / ("images" if kind == "masks" else f"class{number % CLASSES}") / f"{number:06d}"
    stem.parent.mkdir(parents=True, exist_ok=True)
    image = _sheet(photos, number) if kind == "12mp" else shifted(_photo(photo), turn)
    if side := {"jpeg64": 64, "png96": 96, "grey1024": 1024}.get(kind):
        image = (image.convert("L") if kind == "grey1024" else image).resize((side, side), Image.BICUBIC)
    if kind == "jpeg":
        with Image.open(photo) as own:
            tables = {"qtables": own.quantization, "subsampling": get_sampling(own)} if own.mode == "RGB" else {}
        image.save(stem.with_suffix(".jpg"), **tables)
        return
    if kind == "rgba":  # A cut-out with a soft edge.
        image.putalpha(Image.radial_gradient("L").resize(image.size).point(lambda level: 8 * (190 - level)))
    if kind == "masks":
        (folder / "masks").mkdir(exist_ok=True)
        _regions(image).save(folder / "masks" / f"{stem.name}.png")
    suffix, options = _SAVING.get(kind, (".png", {}))
    image.save(stem.with_suffix(suffix), **options)


def distinct_corpus(kind: str, photos: list[Path], count: int, work: Path) -> Path:
    """Write `count` different images of this kind into class folders, unless `work` has them already."""
    folder, draft = work / f"{kind}-{count}", work / "draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        with ProcessPoolExecutor() as pool:
            numbers = sorted(range(count), key=lambda number: number % len(photos))
            list(pool.map(partial(_write, kind, photos, draft), numbers, chunksize=max(1, count // 64)))
        draft.rename(folder)
    return folder


def link_corpus(files: list[Path], count: int, folder: Path) -> Path:
    """`count` symbolic links in class folders. A file comes again only after all the others have."""
    for number in range(count):
        file = files[number % len(files)]
        link = folder / f"class{number * CLASSES // count}" / f"{number:08d}{file.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return folder
