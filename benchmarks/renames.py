"""Renames random names in real code, accepts every offer, and lets each language's own server judge the result.

    python -m benchmarks.renames                      # 500 renames in each language, after `make tools`
    python -m benchmarks.renames --language go DIR    # in another project

A third of the renames go to a name that is in use nearby. An offer is wrong if the server says that its place means
something else, or that any name means something else afterwards. A rename is complete if its file has no use left.
"""

import argparse
import ast
import json
import os
import random
import re
import shutil
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from copilot_server.analysis.next_edit import Document, EditSession, Sources
from copilot_server.analysis.symbols.syntax import Syntax, Trees
from tests.lsp.editor import Editor, position_after, wait_for

TOOLS = Path(__file__).resolve().parents[1] / ".tools/languages"
RUST = TOOLS / "lib/rustlib/src/rust/library"
SERVERS = {
    "python": (".py", "pyright-langserver", "--stdio"),
    "typescript": (".ts", "typescript-language-server", "--stdio"),
    "go": (".go", "gopls"),
    "rust": (".rs", "rust-analyzer"),
}
CODE = {
    "python": [Path(sysconfig.get_path("stdlib"), name) for name in ("asyncio", "email", "http", "logging", "tomllib")],
    "typescript": [TOOLS / "lib/node_modules/@tanstack/query-core/src"],
    "go": [TOOLS / "go/src" / name for name in ("text", "archive", "container", "regexp", "flag", "bufio")],
    "rust": [RUST / "test"],
}
CAPABILITIES = {  # a server that may be asked for diagnostics does not work them out unasked
    "textDocument": {"diagnostic": {"dynamicRegistration": True}},
    "experimental": {"serverStatusNotification": True},
}
RENAMES_PER_FILE = 12
NEARBY_CHARS = 600
WORD = re.compile(r"(?<![\w$])[A-Za-z_]\w*")
Place = tuple[str, int | tuple[int, int]]  # "" and an offset in the file, or another file and a position


class Judge:
    """A language server that has one project open."""

    def __init__(self, language: str, root: Path) -> None:
        self._language, self._root = language, root
        self._text = self._uri = ""
        path = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self._client = Editor(
            *SERVERS[language][2:],
            program=TOOLS / "bin" / SERVERS[language][1],
            env=os.environ | {"PATH": path, "GOPROXY": "off", "GOTOOLCHAIN": "local", "GOTELEMETRY": "off"},
            root=root,
            options=self._options(),
            capabilities=CAPABILITIES,
            processId=os.getpid(),
        )
        self._client.wait_for_capabilities()
        self._client.notify("initialized")
        if language == "rust":
            wait_for(lambda: any(each["quiescent"] for each in self._client.told("experimental/serverStatus")))

    def _options(self) -> dict:
        if self._language == "typescript":
            return {"disableAutomaticTypingAcquisition": True, "tsserver": {"useSyntaxServer": "never"}}
        if self._language != "rust":
            return {}
        roots = (path for name in ("lib.rs", "main.rs") for path in self._root.rglob(name))
        crates = [{"root_module": str(path), "edition": "2021", "deps": [], "cfg": ["test", "unix"]} for path in roots]
        names, standard = ("core", "alloc", "std"), []
        for name in names:  # given here, so that no cargo is needed
            needs = [{"crate": index, "name": names[index]} for index in range(len(standard))]
            module = str(RUST / name / "src/lib.rs")
            standard.append({"display_name": name, "root_module": module, "edition": "2024", "deps": needs})
        project = {
            "sysroot": str(TOOLS),
            "sysroot_src": str(RUST),
            "sysroot_project": {"crates": standard},
            "crates": crates,
        }
        off = {"enable": False}
        return {
            "linkedProjects": [project],
            "cachePriming": off,
            "procMacro": off,
            "diagnostics": off,
            "checkOnSave": False,
        }

    def ask(self, method: str, document: Document, offset: int) -> set[Place]:
        """Returns the places that the server gives for a request about the name at an offset."""
        if (self._uri, self._text) != ((self._root / document.path).as_uri(), document.text):
            if self._uri and not self._uri.endswith(f"/{document.path}"):
                self._client.close_document(self._uri)
            self._uri, self._text = self._client.write(document.text, document.path, self._language), document.text
        position = position_after(document.text[:offset], "utf-16")
        asked = {"textDocument": {"uri": self._uri}, "position": position, "context": {"includeDeclaration": True}}
        for _ in range(5):  # a server may cancel a request while it takes in a change
            if "result" in (reply := self._client.request(f"textDocument/{method}", **asked).result(300)):
                break
        found = reply.get("result") or []
        places: set[Place] = set()
        for each in [found] if isinstance(found, dict) else found:
            line, column = each["range"]["start"]["line"], each["range"]["start"]["character"]
            is_here = each.get("uri", self._uri) == self._uri
            places.add(
                ("", document.offset(line) + column) if is_here else (each["uri"].rpartition("/")[2], (line, column))
            )
        return places

    def close(self) -> None:
        self._client.request("shutdown").result(60)
        self._client.notify("exit")
        self._client.close()


def references(judge: Judge, document: Document, offset: int, word: str) -> set[int]:
    """Returns the places in the file where a word means what it does at an offset."""
    method = "references" if document.language.name in ("go", "rust") else "documentHighlight"
    starts = (at for path, at in judge.ask(method, document, offset) if not path)
    return {at + (document.text[at] in "\"'#") for at in starts} & {*places_of(word, document.text)}


def places_of(word: str, text: str) -> list[int]:
    return [match.start() for match in re.finditer(rf"(?<!\w){word}(?!\w)", text)]


@dataclass
class Rename:
    document: Document
    start: int  # where the user makes it
    old: str
    new: str
    typed: str  # `old: new` where a shorthand declares the name
    is_fresh: bool
    references: set[int]
    edited: set[int] = field(default_factory=set)  # like all offsets here, those of the document before
    faults: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        is_member = any(
            re.search(r"(?<!\.)\.#?$|::$", self.document.text[max(0, at - 2) : at]) for at in self.references
        )
        return "members" if is_member else "other names"

    def line(self, offset: int) -> str:
        row = self.document.row(offset)
        return f"{row + 1}: {self.document.lines(row, row + 1).strip()[:110]}"


def draw(judge: Judge, syntax: Syntax, rng: random.Random) -> Iterator[Rename]:
    """Yields renames of names that the file declares and uses, each name as likely as any other."""
    document, places = syntax.document, dict[str, list[int]]()
    for match in WORD.finditer(document.text):
        is_name = syntax.path(match.start())[0].name.removesuffix("_pattern").endswith("identifier")
        if is_name and match[0] not in ("self", "cls", "Self", "_", "constructor") and not match[0].endswith("__"):
            places.setdefault(match[0], []).append(match.start())
    words = [word for word, starts in places.items() if len(starts) > 1]
    for old in rng.sample(words, len(words)):
        use = rng.choice(places[old])
        declared = judge.ask("definition", document, use)
        start = min((at for path, at in declared if not path and at in places[old]), default=None)
        if start is None or syntax.path(use)[0].name.startswith("shorthand"):  # which is two names
            continue
        steps = [step.name for step in syntax.path(start)]
        meant = references(judge, document, use if steps[0].startswith("shorthand") else start, old)
        if len(meant) < 2 or start not in meant:
            continue
        if any(re.match("import|use_declaration|mod_item.name|lifetime|label$", step) for step in steps):
            continue
        nearby = [
            word
            for word, starts in places.items()
            if word != old and word[0].isupper() == old[0].isupper()
            if any(abs(at - start) < NEARBY_CHARS for at in starts)
        ]
        is_fresh = rng.random() >= 1 / 3 or not nearby
        new = rng.choice([f"{old}Zq", "Zq9" if old[0].isupper() else "zq9"]) if is_fresh else rng.choice(nearby)
        typed = f"{old}: {new}" if steps[0].startswith("shorthand") else new
        yield Rename(document, start, old, new, typed, is_fresh, meant)


def carry_out(rename: Rename, sources: Sources) -> tuple[Document, dict[int, int]]:
    """Accepts every offer. Returns the document that is left, and where each offset of either word has moved."""
    session, document = EditSession(), rename.document
    olds = places_of(rename.old, document.text)
    moved = {at: at for at in (*olds, *places_of(rename.new, document.text))}
    start, end, text = rename.start, rename.start + len(rename.old), rename.typed
    for step in range(len(olds) + 1):
        inside = [at for at in olds if start <= moved[at] < end]
        written = places_of(rename.new, text)
        if len(inside) != 1 or not written or inside[0] in rename.edited:
            rename.faults.append(f"stray offer of {text!r} on line {document.row(start) + 1}")
            break
        moved = {at: now + (len(text) - end + start) * (now >= end) for at, now in moved.items()}
        moved[inside[0]] = start + written[0]
        rename.edited.add(inside[0])
        before, document = document, Document(document.path, document.text[:start] + text + document.text[end:])
        session.record(document.path, before.text, document.text, step > 0)
        if not (edit := next(session.offers(document, start + len(text), sources), None)):
            break
        start, end, text = edit.start, edit.end, edit.text
    return document, moved


def is_override(document: Document, first: int, second: int) -> bool:
    """Returns whether two places declare a member in Python classes with a common base. Pyright does not join them."""
    if document.language.name != "python":
        return False
    classes = [node for node in ast.walk(ast.parse(document.text)) if isinstance(node, ast.ClassDef)]
    bases = {each.name: [ast.unparse(base) for base in each.bases] for each in classes}

    def lineage(offset: int) -> set[str]:
        row, names = document.row(offset) + 1, []
        for each in classes:
            is_member = (
                document.text.endswith(("self.", "self, '", 'self, "'), 0, offset)
                and each.lineno <= row <= each.end_lineno
            )
            names += [each.name] if is_member or any(row == member.lineno for member in each.body) else []
        for name in names:
            names += [base for base in bases[name] if base in bases and base not in names]
        return set(names)

    return bool(lineage(first) & lineage(second))


def judged(judge: Judge, rename: Rename, after: Document, moved: dict[int, int]) -> Iterator[str]:
    """Yields what the offers did wrong."""
    before = rename.document
    for at in sorted(rename.edited - rename.references):
        own = references(judge, before, at, rename.old)
        if not own & rename.references and not any(is_override(before, each, rename.start) for each in {at, *own}):
            yield f"renamed another name on line {rename.line(at)}"
    is_plain = len(after.text) - len(before.text) == len(rename.edited) * (len(rename.new) - len(rename.old))
    if len(rename.edited) == 1 or (rename.is_fresh and is_plain):
        return
    namesakes = {at: judge.ask("definition", before, at) for at in places_of(rename.new, before.text)}
    meant = references(judge, after, moved[rename.start], rename.new)
    for at in sorted(rename.edited & rename.references):
        if moved[at] not in meant:
            yield f"was captured on line {rename.line(at)}"
    for at, declared in namesakes.items():
        wanted = {(path, moved.get(place) if not path else place) for path, place in declared}
        now = {
            (path, place if path or place in moved.values() else None)
            for path, place in judge.ask("definition", after, moved[at])
        }
        # rust-analyzer overlooks that `{a}` means the argument in `format!("{a}", a = 1)`.
        is_named = before.text[at - 1] == "{" and re.search(rf'"#?,\s*{rename.new} = ', before.text[at : at + 3000])
        if declared and now != wanted and not is_named:
            yield f"captured the name on line {rename.line(at)}"


def run(language: str, folders: list[Path], count: int, seed: int = 0) -> Iterator[Rename]:
    """Yields the renames, carried out and judged. It works on a copy of the folders."""
    rng, trees = random.Random(seed), Trees()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        for folder in folders:
            is_project = any((folder / name).exists() for name in ("go.mod", "tsconfig.json"))
            skipped = shutil.ignore_patterns(".*", "__pycache__", "node_modules", "testdata", "__tests__")
            shutil.copytree(folder, root if is_project else root / folder.name, ignore=skipped, dirs_exist_ok=True)
        settings = {"compilerOptions": {"strict": True, "target": "esnext", "moduleResolution": "bundler"}}
        (root / "tsconfig.json").write_text(json.dumps(settings))
        if not (root / "go.mod").exists():
            (root / "go.mod").write_text("module example.test/sample\ngo 1.26\n")
        paths = sorted(path for path in root.rglob(f"*{SERVERS[language][0]}"))
        documents = [Document(path.relative_to(root).as_posix(), path.read_text(errors="replace")) for path in paths]
        sources = Sources.of(documents, root)
        fit = [each for each in documents if each.text.isascii() and 2000 < len(each.text) < 60_000]
        with closing(Judge(language, root)) as judge:
            while count > 0:
                drawn = draw(judge, trees.read(rng.choice(fit)), rng)
                for rename in [each for _, each in zip(range(min(count, RENAMES_PER_FILE)), drawn, strict=False)]:
                    rename.faults += judged(judge, rename, *carry_out(rename, sources))
                    count -= 1
                    yield rename


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--language", choices=SERVERS)
    parser.add_argument("--count", type=int, default=500, help="renames in each language")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for language in [options.language] if options.language else SERVERS:
        totals = Counter[str]()
        for rename in run(language, options.folders or CODE[language], options.count, options.seed):
            left = sorted(rename.references - rename.edited)
            totals.update(renames=1, offers=len(rename.edited) - 1, wrong=bool(rename.faults))
            group = f"fresh {rename.kind}" if rename.is_fresh else "names in use"
            totals.update({group: 1, f"{group}, complete": not left})
            notes = rename.faults or ([f"left line {rename.line(left[0])}"] if left and rename.is_fresh else [])
            if notes:
                title = f"{rename.old} to {rename.new} in {rename.document.path}:{rename.line(rename.start)}"
                print("WRONG" if rename.faults else "SHORT", title, "\n     ", notes[0], flush=True)
        print(language, dict(sorted(totals.items())), flush=True)


if __name__ == "__main__":
    main()
