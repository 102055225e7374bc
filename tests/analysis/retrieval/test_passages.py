from copilot_server.analysis.retrieval.project import Project
from tests.analysis.retrieval.planted import write

FILLER = "".join(f"def other_{n}(thing_{n}):\n    return thing_{n}.part_{n}\n\n\n" for n in range(40))
LIKE = "def test_refund(gateway):\n    receipt = gateway.charge(card)\n    assert receipt.is_settled\n"
BEGUN = "def test_void(gateway):\n    receipt = gateway.charge(card)\n    "


def first_passage(project, prefix, suffix="\n"):
    project.write("main.py", prefix + suffix)
    context = project.context("main.py", prefix, suffix)
    return next(
        (why, each.text)
        for why, each in zip(context.reasons, context.snippets, strict=True)
        if why in ("similar code", "edited recently", "deleted recently")
    )


def loaded(folder, files):
    project = Project(write(folder, files))
    project.load()
    return project


def test_what_follows_the_most_similar_place_comes_first_from_this_file_or_another(tmp_path):
    alone = loaded(tmp_path, {"filler.py": FILLER})
    assert "is_settled" in first_passage(alone, FILLER + LIKE + FILLER + BEGUN)[1]
    assert "is_settled" in first_passage(loaded(tmp_path, {"like.py": FILLER + LIKE}), FILLER + BEGUN)[1]


def test_the_lines_just_below_and_a_similar_place_further_down_come_before_other_code(tmp_path):
    context = loaded(tmp_path, {"filler.py": FILLER}).context("main.py", BEGUN, "\n" + FILLER + LIKE)
    first, second, *_ = (each.text for each in context.snippets if each.path == "main.py")
    assert "other_0(" in first + second
    assert "is_settled" in first + second


def test_of_two_similar_places_the_one_that_the_user_changed_comes_first(tmp_path):
    project = loaded(tmp_path, {"a.py": LIKE, "filler.py": FILLER, "z.py": LIKE})
    project.write("z.py", LIKE)
    project.write("z.py", LIKE.replace("is_settled", "is_cleared"))
    why, text = first_passage(project, FILLER + BEGUN)
    assert (why, "is_cleared" in text) == ("edited recently", True)


def test_lines_that_are_being_written_anew_are_shown_until_their_file_closes(tmp_path):
    project, deleted = loaded(tmp_path, {}), "    assert receipt.is_settled\n    assert receipt.amount\n"
    project.write("main.py", FILLER + BEGUN.rstrip(" ") + deleted)
    why, text = first_passage(project, FILLER + BEGUN)
    assert (why, text.strip()) == ("deleted recently", deleted.strip())
    project.close("main.py")
    assert not any("is_settled" in each.text for each in project.context("main.py", BEGUN, "\n").snippets)


def test_what_was_deleted_in_one_file_is_never_shown_in_another(tmp_path):
    project = loaded(tmp_path, {"like.py": LIKE})
    project.write("like.py", LIKE + "    password = 'hunter2'\n    gateway.charge(card, password)\n")
    project.write("like.py", LIKE)
    assert not any("hunter2" in each.text for each in project.context("main.py", BEGUN, "\n").snippets)
