import pytest

from gequiv.errors import InputError, LimitError
from gequiv.store import text
from gequiv.store.text import read_text, read_utf8


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (tmp_path / "a").write_bytes(f"größe €{newline}2{newline}".encode(encoding))
    assert read_text(tmp_path / "a") == "größe €\n2\n"


def test_a_named_encoding_is_used_and_checked(tmp_path):
    (tmp_path / "a").write_bytes("масса".encode("cp1251"))
    assert read_utf8(tmp_path / "a", "cp1251") == "масса".encode()
    with pytest.raises(InputError, match="not utf-8 text"):
        read_utf8(tmp_path / "a", "utf-8")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_wide_text_that_lost_a_byte_is_refused(tmp_path, encoding):
    (tmp_path / "a").write_bytes("a,b\n1,25".encode(encoding)[:-1])
    with pytest.raises(InputError, match="damaged"):
        read_text(tmp_path / "a")


def test_what_is_not_a_text_file(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="does not exist"):
        read_text(tmp_path / "none")
    with pytest.raises(InputError, match="is a directory"):
        read_text(tmp_path)
    (tmp_path / "a").write_bytes(b"PK\x03\x04\x14\x00\x00")
    with pytest.raises(InputError, match="not a text file"):
        read_text(tmp_path / "a")
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 3)
    with pytest.raises(LimitError, match="limit"):
        read_text(tmp_path / "a")


def test_another_code_page_is_refused_and_never_merged(tmp_path):
    (tmp_path / "a").write_bytes("town\nBrno\nŤapešovo\nŹródła\n".encode("cp1250"))
    with pytest.raises(InputError, match="line 3 is neither UTF-8.*data.encoding"):
        read_text(tmp_path / "a")
    (tmp_path / "a").write_bytes("größe,weiß\n".encode() * 50 + b"\x8d")
    with pytest.raises(InputError, match="UTF-8"):
        read_text(tmp_path / "a")


@pytest.mark.parametrize("content", ["", "a,b\t~\n", "\x1b[1m" + "a" * 200, "a\x0cb", "+AGE-"])
def test_ascii_is_read_as_it_is(tmp_path, content):
    (tmp_path / "a").write_text(content)
    assert read_text(tmp_path / "a") == content


def test_ascii_control_codes_are_not_text(tmp_path):
    (tmp_path / "a").write_bytes(b"\x01\x02\x03\x04a,b\n")
    with pytest.raises(InputError, match="not a text file"):
        read_text(tmp_path / "a")
