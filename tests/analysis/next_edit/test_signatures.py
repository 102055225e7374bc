from pathlib import Path

import pytest

from copilot_server.analysis.next_edit.findings import Diagnostic, Findings
from tests.support.editing import MARK, Editor, cases, check


@pytest.mark.parametrize(("path", "marked"), cases(Path(__file__).with_name("signatures.txt")))
def test_a_changed_signature_is_followed_where_it_is_meant_and_nowhere_else(path, marked):
    check({path: marked})
    check({path: marked.replace("\n", "\r\n")}, by_key=True)


PROJECTS = {
    "python": {
        "shop/mail.py": "class Mailer:\n    def __init__(self, host«, port→»): ...\n\ndef send(to«, copy→»): ...\n",
        "shop/kinds.py": "from .mail import Mailer\n\nclass Quiet(Mailer): ...\n",
        "shop/a.py": "from shop.mail import send as post\nfrom shop import mail\npost(1‹, 2→›)\nmail.send(1‹, 2→›)\n",
        "shop/b.py": "from .kinds import Quiet\nQuiet('a'‹, 25→›)\n",
        "shop/c.py": "from smtp import send, Mailer\nsend(1, 2)\nMailer(1, 2)\n",
        "shop/__init__.py": "",
    },
    "typescript": {
        "src/cut.ts": "export default function cut(«n: number, text: string→text: string, n: number») {}\n",
        "src/a.ts": "import shorten from './cut';\nshorten(‹1, 'é'→'é', 1›);\n",
        "src/b.ts": "import cut from 'lodash';\ncut(1, 'a');\n",
    },
    "go": {
        "store/store.go": "package store\n\nfunc Open(«→ctx Context, »name string) {}\n",
        "store/again.go": 'package store\n\nfunc again(ctx Context) { Open(‹→ctx, ›"a") }\n',
        "main.go": 'package main\n\nimport (\n\t"os"\n\t"x.org/m/store"\n)\n\n'
        'func f(ctx Context) {\n\tos.Open("a")\n\tstore.Open(‹→ctx, ›"a")\n}\n',
        "go.mod": "module x.org/m\n",
    },
    "rust": {
        "src/pump.rs": "pub struct Pump;\nimpl Pump {\n    pub fn new(rate: u8«, head: u8→») -> Self { Pump }\n}\n",
        "src/lib.rs": "mod pump;\nuse pump::Pump;\nfn f() {\n    Pump::new(1‹, 2→›);\n    Point::new(1, 2);\n}\n",
    },
    "java": {
        "p/Sink.java": "package p;\npublic interface Sink {\n    void put(String text«→, int level»);\n}\n",
        "p/Log.java": "package p;\nclass Log implements Sink {\n    Sink next;\n"
        "    public void put(String line‹→, int level›) { next.put(line‹→, level›); }\n}\n",
        "p/Bag.java": "package p;\nclass Bag {\n    void put(String text) {}\n}\n",
    },
}


@pytest.mark.parametrize("language", PROJECTS)
def test_tab_leads_to_each_file_that_needs_the_change(language):
    files = PROJECTS[language]
    editor = Editor({path: MARK.sub(lambda m: m[1] or m[3] or "", text) for path, text in files.items()})
    editor.become(MARK.sub(lambda m: m[2] or m[3] or "", files[editor.path]))
    for _ in files:
        editor.accept_all()
        if found := editor.session.elsewhere(editor.document, editor.sources):
            editor.open(found.document.path)
    assert editor.files == {path: MARK.sub(lambda m: m[2] or m[4] or "", text) for path, text in files.items()}


def test_an_unknown_argument_is_a_hole_and_then_what_the_user_wrote_there():
    editor = Editor({"a.py": "def send(host): ...\n\nsend('a')\nsend(host='b')\n"})
    editor.change("host)", "host, port)")
    edit = editor.offer()
    assert (edit.text, edit.hole, edit.why) == (", ", 2, "`send` now takes `port`.")
    editor.accept()
    assert editor.offer().text == ", port="
    editor.replace(editor.cursor, editor.cursor, "8025")
    assert editor.offer().is_guess
    editor.accept_all()
    assert editor.text.endswith("send('a', 8025)\nsend(host='b', port=8025)\n")


def test_the_users_value_is_not_passed_where_it_is_out_of_scope():
    editor = Editor({"a.py": "def send(host): ...\ndef f(n):\n    send(1)\ndef g():\n    port = send(2)\n"})
    editor.change("host)", "host, port)")
    editor.change("send(1", "send(1, n + 1")
    assert (editor.offer().text, editor.offer().hole) == (", ", 2)


def test_a_new_error_settles_a_receiver_that_has_no_type():
    editor = Editor({"a.py": "class A:\n    def go(self, a, b): ...\n\ndef f(x, y):\n    x.go(1, 2)\n    y.go(3, 4)\n"})
    editor.change("a, b", "a")
    assert editor.offer() is None
    at = editor.text.index("4)")
    findings = Findings((Diagnostic("a.py", at, at + 1, "Expected 1 positional argument"),))
    edits = editor.session.offers(editor.document, 0, editor.sources, findings)
    assert [edit.applied(editor.text) for edit in edits] == [editor.text.replace("3, 4", "3")]


def test_nothing_is_offered_at_once_while_a_parameter_is_typed():
    editor = Editor({"a.py": "class A:\n    def __init__(self, a):\n        self.a = a\n"})
    at = editor.text.index("):")
    editor.type_over(at, at, ", wei")
    assert editor.offer().needs_pause
    editor.type_over(at + 5, at + 5, "ght")
    editor.cursor -= 1  # as on leaving insert mode
    assert (editor.offer().text.strip(), editor.offer().needs_pause) == ("self.weight = weight", False)


@pytest.mark.parametrize(("old", "new"), [("a, b", "a"), ("a, b", "b, a")])
def test_more_calls_than_the_history_holds_are_each_changed_once_at_most(old, new):
    editor = Editor({"a.py": "def f(a, b): ...\n" + "f(1, 2)\n" * 80})
    editor.change(old, new)
    editor.accept_all()
    done = "f(1)\n" * 80 if new == "a" else "f(2, 1)\n" * 64
    assert editor.text.startswith(f"def f({new}): ...\n{done}")


def test_the_first_parameter_leads_into_each_empty_call():
    editor = Editor({"a.ts": "function tick() {}\ntick();\ntick();\n"})
    editor.change("tick()", "tick(step: number)")
    editor.accept_all()
    editor.replace(editor.cursor, editor.cursor, "100")
    editor.accept_all()
    assert editor.text.endswith("tick(100);\ntick(100);\n")


def test_a_file_that_needs_a_change_only_once_the_interface_has_it_is_reached_too():
    uses = "import { Store } from './store';\nexport class {} implements Store {\n  put(key: string, n: number) {}\n}\n"
    editor = Editor({f"{name}.ts": uses.replace("{}", name, 1) for name in ("Disk", "Cache")})
    editor.files["store.ts"] = "export interface Store {\n  put(key: string, n: number): void;\n}\n"
    editor.change(", n: number", "")
    while found := editor.session.elsewhere(editor.document, editor.sources):
        editor.open(found.document.path)
        editor.accept_all()
    assert all("put(key: string)" in text for text in editor.files.values())


def test_keys_in_the_body_or_in_an_unfinished_call_are_not_interrupted():
    editor = Editor({"a.py": "def f(a):\n    return a\n\nf(1)\nf(2)\n"})
    editor.change("(a)", "(a, b)")
    for before, keys, is_offered in [("return a", " + b", False), ("f(1", ",", False), ("f(1,", " 5", True)]:
        at = editor.text.index(before) + len(before)
        editor.type_over(at, at, keys)
        assert bool(editor.offer()) == is_offered
