import pytest

from copilot_server.analysis.files.policy import FilePolicy
from copilot_server.analysis.files.source import decode_source
from copilot_server.analysis.files.walk import ProjectFiles
from copilot_server.errors import UserError
from tests.analysis.retrieval.planted import write

FOREIGN = [
    *(("shift_jis", word) for word in ("表示", "テスト", "日本", "名前", "こんにちは", "価格表")),
    *(("gbk", word) for word in ("你好", "用户", "读取配置文件")),
    *(("cp1251", word) for word in ("привет", "да", "Имя файла")),
    ("euc_kr", "안녕"),
    ("big5", "讀取設定檔案"),
]
WESTERN = ["café", "größe", "ação", "„Übung“", "«\xa0à la\xa0»", "5\xa0€", "20 °C", "————", "pääte", "“oui…”", "¿Él?"]


@pytest.mark.parametrize(("encoding", "word"), FOREIGN)
def test_another_code_page_is_read_if_declared_and_else_refused(encoding, word):
    text = f"# coding: {encoding}\nx = '{word}'\n"
    assert decode_source(text.encode(encoding), "a.py") == text
    with pytest.raises(UserError, match=r"a\.py is not in UTF-8"):
        decode_source(f"x = '{word}'\n".encode(encoding), "a.py")


@pytest.mark.parametrize("word", WESTERN)
def test_windows_1252_is_read(word):
    assert decode_source(f"x = '{word}'\n".encode("cp1252"), "a.py") == f"x = '{word}'\n"


@pytest.mark.parametrize("first", ["", "# coding: utf-8\n", "\ufeff", "# coding: rot13\n", "# coding: none\n"])
@pytest.mark.parametrize("stray", [b"\xe9", b"\x83", b"\xff\xfe"])
def test_stray_bytes_leave_the_rest_as_it_is(first, stray):
    text = f"{first}x = 'größe привет'\n# caf"
    assert decode_source(text.encode() + stray, "a.py").startswith(text.removeprefix("\ufeff"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_no_mark_is_read_or_refused(encoding):
    assert decode_source("x = 'цена'\n".encode(encoding), "a.py") == "x = 'цена'\n"
    with pytest.raises(UserError, match="no byte order mark"):
        decode_source("цена = 100\n".encode(encoding), "a.py")


def test_a_file_that_would_be_garbled_gives_no_context_and_is_named(tmp_path):
    told = []
    folder = ProjectFiles(write(tmp_path, {"a.py": "x = '表示'\n".encode("shift_jis")}), FilePolicy(warn=told.append))
    assert folder.read("a.py") is folder.read("a.py") is None
    assert [message.split()[0] for message in told] == ["a.py"]
