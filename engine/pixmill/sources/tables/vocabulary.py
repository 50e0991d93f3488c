"""The words that people put at the top of a column."""

import re

from pixmill.base.text import folded


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PATH_WORDS = _words(
    "image images img file files filename filenames fname filepath filepaths path paths imagename imgname imagepath "
    "imgpath imagefile imgfile imagefilename relativepath photo picture 图片 图像 文件 文件名 路径 bild datei"
)
ID_WORDS = _words("id ids imageid imgid fileid photoid idcode uid key 编号")
LABEL_WORDS = _words(
    "label labels class classes cls classname classid classindex classidx labelname labelid category categories "
    "categoryid categoryname target targets y level grade diagnosis diagnostic dx breed species tag tags synset wnid "
    "groundtruth findinglabels predictionstring 标签 类别 分类 klasse classe clase"
)
SPLIT_WORDS = _words("split splits set subset dataset partition phase usage")
INDEX_WORDS = frozenset(["", "index", "idx", "unnamed0", "row", "no", "nr"])
HEADER_WORDS = PATH_WORDS | ID_WORDS | LABEL_WORDS | SPLIT_WORDS | {"name"}
NO_TARGETS = PATH_WORDS | ID_WORDS | INDEX_WORDS | SPLIT_WORDS
BLOCKS = re.compile(r"\s*(?=\S*[./])[^\s,;]+ *[\r\n]+(?: *[0-9]+ *[\r\n]+)? *(?:-?[0-9.]+[ \t,]+){3}-?[0-9.]+")
"""The start of a file that has each image's name on a line, perhaps a count, and a line of numbers for each object."""


def plain(name: str) -> str:
    """Normalise a column's name, so that `Image ID`, `image_id` and `# imageId` are equal."""
    return re.sub(r"[\W_]+", "", folded(name))
