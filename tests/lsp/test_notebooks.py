from tests.lsp.editor import texts
from tests.lsp.test_options import PRIVATE_KEY


def cell(name, notebook=None):
    """The URI of a synchronised cell need not name its notebook."""
    return f"vscode-notebook-cell:/project/{notebook}.ipynb#{name}" if notebook else f"cell:{name}"


def around(scripted):
    return scripted.bodies[-1]["prompt"], scripted.bodies[-1]["suffix"]


def test_cells_that_are_opened_as_documents_are_context(editor, scripted):
    editor.write("import os\n", cell(1, "plain"))
    editor.write("# Notes", cell(2, "plain"), "markdown")
    editor.write(PRIVATE_KEY, cell(3, "plain"))
    editor.write("elsewhere = 1", cell(1, "other"))
    editor.write("", cell(4, "plain"))
    editor.write("print(x)", cell(5, "plain"))
    assert editor.suggest("x = ▮", cell(4, "plain")) == ["answer"]
    assert around(scripted) == ("import os\n\nx = ", "\n\nprint(x)")


def test_a_synchronised_notebook_keeps_its_order_and_takes_ranged_changes(editor, scripted):
    def opened(name, text):
        return {"uri": cell(name), "languageId": "python", "version": 1, "text": text}

    def ask():
        where = {"textDocument": {"uri": cell("b")}, "position": {"line": 1, "character": 99}}
        return texts(editor.request("textDocument/inlineCompletion", **where, context={"triggerKind": 2}))

    assert editor.capabilities["notebookDocumentSync"]["notebookSelector"] == [{"notebook": "*"}]
    name = {"uri": "file:///project/n.ipynb", "version": 1}
    notebook = name | {"notebookType": "jupyter-notebook", "cells": [{"kind": 2, "document": cell("b")}]}
    editor.notify("notebookDocument/didOpen", notebookDocument=notebook, cellTextDocuments=[opened("b", "\f\n😀 = 1")])
    added = {"start": 0, "deleteCount": 0, "cells": [{"kind": 2, "document": cell("a")}]}
    one = {"start": {"line": 1, "character": 5}, "end": {"line": 1, "character": 6}}
    cells = {
        "structure": {"array": added, "didOpen": [opened("a", "import os")]},
        "textContent": [{"document": {"uri": cell("b"), "version": 2}, "changes": [{"range": one, "text": "os."}]}],
    }
    editor.notify("notebookDocument/didChange", notebookDocument=name, change={"cells": cells})
    assert ask() == ["answer"]
    assert around(scripted) == ("import os\n\n\f\n😀 = os.", "")
    editor.configure({"ignore": ["n.ipynb"]})
    assert ask() == []
    editor.configure({"ignore": []})
    editor.notify("notebookDocument/didClose", notebookDocument=name, cellTextDocuments=[{"uri": cell("b")}])
    assert ask() == []
