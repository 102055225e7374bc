from pathlib import Path

import pytest

from tests.support.editing import Editor, cases, check

CASES = cases(Path(__file__).with_name("new_members.txt"))


@pytest.mark.parametrize(("path", "marked"), CASES)
def test_a_new_member_is_offered_where_its_siblings_are_listed_and_nowhere_else(path, marked):
    check({path: marked})
    check({path: marked.replace("\n", "\r\n")}, by_key=True)


def test_a_new_member_is_followed_into_the_files_that_name_its_type():
    listing = 'def row(u{}):\n    return {{"id": u.id, "name": u.name{}}}\n'
    check(
        {
            "user.py": "class User:\n    id: int\n    name: str«→\n    mail: str»\n",
            "rows.py": "from user import User\n" + listing.format(": User", '‹→, "mail": u.mail›'),
            "groups.py": listing.format(": Group", ""),
        }
    )


@pytest.mark.parametrize(
    ("path", "text", "made", "offered"),
    [
        ("a.rs", "struct P { a: u8, b: u8 }\nfn f() -> P { P { a: 1, b: g(2) } }\n", ("b: u8", ", c: u8"), ", c: █"),
        (
            "a.ts",
            "enum C { Red, Blue }\nconst hex = { [C.Red]: '#f00', [C.Blue]: '#00f' };\n",
            ("Blue", ", Green"),
            ", [C.Green]: '#█'",
        ),
        (
            "A.java",
            "class A {\n  String a;\n  String b;\n  void w(Out o) { o.writeString(a); o.writeString(b); }\n}\n",
            ("String b;", "\n  int c;"),
            " o.write█(c);",
        ),
    ],
)
def test_what_the_siblings_do_not_show_is_left_as_a_hole(path, text, made, offered):
    editor = Editor({path: text})
    editor.change(made[0], "".join(made))
    edit = editor.offer()
    assert f"{edit.text[: edit.hole]}█{edit.text[edit.hole :]}" == offered
