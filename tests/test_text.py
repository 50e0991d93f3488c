import pytest

import pixmill
from pixmill.base.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["a", "0 1\n", "é\n", "猫\n狗\n", '["a"]'])
def test_very_short_wide_text(text, encoding):
    assert decode_text(text.encode(encoding), "f")[0] == text


@pytest.mark.parametrize("lacking", "\x81\x8d\x8f\x90\x9d")
def test_a_byte_that_windows_1252_lacks(lacking):
    text = f"1.png,café,x{lacking} y\n2.png,thé,z\n"
    assert decode_text(text.encode("latin-1"), "f")[0] == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("Größe\n", "cp1252"), ("l’été\n", "cp1252"), ("1.png,蟾蜍\n", "gbk"), ("A妯\n", "gbk")]
)
def test_one_word_is_enough(text, encoding):
    assert decode_text(text.encode(encoding), "f")[0] == text


@pytest.mark.parametrize("raw", [b"cat, dogs\0", b"cat,\0 dog\n", b"sky, sea\0\n"])
def test_a_stray_nul_does_not_make_utf_16(raw):
    with pytest.raises(pixmill.SourceError, match="is not a text file"):
        decode_text(raw, "tags.txt")


@pytest.mark.parametrize("rows", [3, 30_000])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        *((["café", "猫", "いぬ"], name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        *((names, "gbk") for names in (["猫", "狗"], ["正常", "异常"], ["玫瑰"])),
        *((names, "shift_jis") for names in (["猫", "犬"], ["ねこ", "いぬ"], ["良品", "不良品"], ["トラック"])),
        *((names, "cp1252") for names in (["niño", "maçã"], ["10°", "20°"], ["dog – big"])),
    ],
)
def test_a_table_as_people_save_it(names, encoding, rows):
    plain = "".join(f"{row}.png,other\n" for row in range(rows))
    text = plain + "".join(f"{row}.jpg,{names[row % len(names)]}\n" for row in range(rows))
    assert decode_text(text.replace("\n", "\r\n").encode(encoding), "f")[0] == text


def test_a_mixture_of_encodings_stops():
    with pytest.raises(pixmill.SourceError, match="line 3"):
        decode_text("café\nthé\n".encode() + "café\n".encode("cp1252"), "f")


@pytest.mark.parametrize("word", ["龘", "鲨", "鲨\n2.png,鳗"])
def test_a_word_that_fits_several_encodings_stops(word):
    with pytest.raises(pixmill.SourceError, match="too short to show its encoding"):
        decode_text(f"1.png,{word}\n".encode("gbk"), "f")


@pytest.mark.parametrize(("text", "encoding"), [("1.png,龘\n", "gbk"), ("[]", "utf-16-le"), ("кот\n", "cp1251")])
def test_an_encoding_that_cannot_be_detected_can_be_named(text, encoding):
    assert decode_text(text.encode(encoding), "f", encoding)[0] == text
