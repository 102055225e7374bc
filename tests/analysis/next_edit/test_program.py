import os
import random
import re
from functools import cache
from pathlib import Path

from copilot_server.analysis.document import Document
from copilot_server.analysis.symbols.overrides import identity
from copilot_server.analysis.symbols.program import Program
from copilot_server.analysis.symbols.sources import Sources
from copilot_server.analysis.symbols.syntax import Trees
from tests.support.editing import MARK

PROJECTS = Path(__file__).with_name("projects.txt").read_text().split("=== ")[1:]


def test_a_definition_in_broken_code_has_the_name_that_was_asked_for_or_an_alias():
    chooser, found = random.Random(1), 0
    for case in PROJECTS * int(os.environ.get("TEST_ROUNDS", "1")):
        documents = []
        for path, marked in re.findall(r"^--- (\S+)\n(.*?)(?=^--- |\Z)", case, re.DOTALL | re.MULTILINE):
            tokens = re.findall(r"\w+|\s+|.", MARK.sub(lambda mark: mark[1] or mark[3], marked))
            documents.append(Document(path, "".join(each for each in tokens if chooser.random() > 0.04)))
        parse = cache(Trees().read)
        program = Program(Sources.of(documents), parse)
        for syntax in map(parse, documents):
            for word in re.finditer(r"\w+", syntax.document.text):
                path = syntax.path(word.start())
                for step in path[:4]:
                    program.type_of(syntax, step.node)
                symbol = program.definition(syntax, path[0].node) if path else None
                if symbol and symbol.module is None and not symbol.is_aliased and word[0] not in ("self", "super"):
                    found += bool(identity(program, symbol))
                    assert symbol.name.text.decode().lstrip("#") == word[0], (syntax.document, word)
        program.close()
    assert found > 1000
