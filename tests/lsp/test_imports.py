"""Imports through the real adapter, from files that were never opened."""

from tests.lsp.editor import applied, wait_for

FILES = {
    ".copilotignore": "shop/hidden.py\n",
    "shop/__init__.py": "",
    "shop/money.py": "class Money: ...\n",
    "shop/hidden.py": "class Vault: ...\n",
    "tools/plot.py": "import numpy as np\n",
}
BEFORE = "import os\r\n\r\nprint('😀', os.sep)\r\n"


def test_imports_come_from_the_project_on_disk_but_not_from_an_ignored_file(new_editor, scripted, tmp_path):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    editor = new_editor(scripted.port, root=tmp_path)
    uri = editor.write(BEFORE, "shop/cart.py")
    text = BEFORE.replace("os.sep", "os.sep, Money(np.pi), Vault()")
    editor.write(text, uri)
    wait_for(lambda: editor.next_edits(uri))
    while edits := editor.next_edits(uri):
        text = applied(text, edits[0]["range"], edits[0]["text"])
        editor.write(text, uri)
    assert text.split("\r\n")[:6] == ["import os", "", "import numpy as np", "", "from shop.money import Money", ""]
    assert "hidden" not in text
