"""Prints analysis/symbols/standard_names.txt, from the go, rustc (with docs), javac, node and tsc on the PATH.

Each row is a language's family, a module, and names. The module `-` has the names that need no import. Where two
modules have a name, the first counts. `a.b` says that the name `a` means this module only if `b` follows it.
"""

import importlib
import json
import re
import shutil
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

Row = tuple[str, list[str]]

# `*` stands for a module's classes and constants. Other names are left out where programs often define their own.
PYTHON = {
    "collections": "Counter ChainMap OrderedDict UserDict defaultdict deque namedtuple",
    "typing": "* cast overload final override runtime_checkable assert_never get_args get_origin get_type_hints",
    "abc": "* abstractmethod",
    "pathlib": "*",
    "enum": "Enum IntEnum StrEnum Flag IntFlag auto unique",
    "dataclasses": "InitVar dataclass field asdict astuple is_dataclass",
    "datetime": "UTC date timedelta timezone datetime.now datetime.utcnow datetime.today datetime.strptime "
    "datetime.min datetime.max datetime.fromisoformat datetime.fromtimestamp datetime.combine datetime",
    "functools": "partial wraps lru_cache cache cached_property reduce total_ordering singledispatch cmp_to_key",
    "itertools": "chain islice groupby accumulate zip_longest permutations combinations pairwise takewhile dropwhile",
    "contextlib": "* contextmanager asynccontextmanager suppress closing nullcontext redirect_stdout redirect_stderr",
    "operator": "attrgetter itemgetter methodcaller",
    "copy": "deepcopy",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "io": "BytesIO StringIO TextIOWrapper",
    "types": "SimpleNamespace MappingProxyType ModuleType TracebackType",
    "uuid": "UUID uuid4",
    "textwrap": "dedent",
    "pprint": "pprint pformat",
    "time": "sleep perf_counter monotonic",
    "math": "sqrt ceil floor isclose hypot gcd",
    "random": "randint randrange",
    "heapq": "heappush heappop heapify nlargest nsmallest",
    "bisect": "bisect_left bisect_right insort",
    "tempfile": "* mkdtemp mkstemp",
    "urllib.parse": "urlparse urlsplit urlunparse urlunsplit urljoin urlencode parse_qs parse_qsl unquote quote_plus",
    "concurrent.futures": "ThreadPoolExecutor ProcessPoolExecutor as_completed",
    "threading": "Thread RLock",
    "contextvars": "ContextVar",
    "argparse": "ArgumentParser",
    "http": "HTTPStatus",
    "zoneinfo": "ZoneInfo",
    "zipfile": "ZipFile",
    "unittest": "TestCase",
    "unittest.mock": "Mock MagicMock AsyncMock patch mock_open",
}
SCRIPT_GLOBALS = "require module exports __dirname __filename globalThis global undefined arguments process Buffer \
setImmediate clearImmediate WeakMap ReadonlyMap RequestInit ResponseInit HeadersInit BodyInit ReturnType InstanceType \
encodeURIComponent decodeURIComponent requestAnimationFrame IntersectionObserver"
NODE = "fs/promises fs path os util url events child_process crypto stream assert readline zlib http https net"
# Packages that share their name with another, or with many a variable.
GO_UNCLEAR = r"rand|template|pprof|scanner|user|list|ring|token|parser|format|url|path|hash|mail|color|image"
GO_RARE = r"syscall/|debug/|go/(?!ast|token|parser|format)|.*/v2$|.*/(?:parse|driver|comment|metrics|trace)$|plugin"
MATH_READ = "math/rand", "Read"  # deprecated for crypto/rand's
RUST = "collections path sync sync/atomic sync/mpsc time fs io fmt cell rc borrow str process net ffi env thread cmp \
hash marker ops convert iter num pin future any mem"
RUST_UNCLEAR = {"Error", "Result", "Write", "Ordering", "Weak", "Builder", "Context", "Id", "Args", "Output", "Iter"}
JAVA = "util util/function util/stream util/concurrent util/concurrent/atomic util/concurrent/locks util/regex io \
nio nio/file nio/charset time time/format time/temporal math net net/http text lang/reflect lang/annotation \
security sql"


def run(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def home(program: str) -> Path:
    return Path(shutil.which(program) or program).resolve().parents[1]


def python() -> Iterator[Row]:
    for module, names in PYTHON.items():
        public = [name for name in getattr(importlib.import_module(module), "__all__", ()) if name[0].isupper()]
        yield module, [each for name in names.split() for each in (public if name == "*" else [name])]


def javascript() -> Iterator[Row]:
    texts = (path.read_text() for path in (home("tsc") / "lib").glob("lib.[de][seo]*.d.ts"))
    declared = re.compile(r"^(?:declare (?:var|function|namespace|const|type)|interface|type) (\w+)", re.MULTILINE)
    names = {name for text in texts for name in declared.findall(text)}
    rare = r"on[a-z]+$|(?:SVG|RTC|GPU|CSS|IDB|MIDI|WEBGL|WebGL|OES|EXT|Media|Audio|Video|Speech|Payment|Auth).|.{19}"
    names = {name for name in names if not re.match(rare, name) and not re.search(r".(?:Init|Options|Map|Type)$", name)}
    yield "-", sorted(names | {*SCRIPT_GLOBALS.split()})
    for module in NODE.split():
        keys = json.loads(run("node", "-p", f"JSON.stringify(Object.keys(require('{module}')))"))
        yield module, [key for key in keys if "_" not in key and len(key) < 19]


def go() -> Iterator[Row]:
    yield "-", re.findall(r"(?m)^(?:func|type|var|const) ([a-z]\w*)", run("go", "doc", "-all", "-u", "builtin"))
    yield "-", ["true", "false"]
    members = defaultdict(list)
    for path in sorted(Path(run("go", "env", "GOROOT"), "api").glob("go1*.txt")):
        for package, name in re.findall(r"(?m)^pkg ([\w/]+), (?:func|type|var|const) (\w+)", path.read_text()):
            members[package].append(name)
    for package in sorted([*members, "unsafe"], key=lambda each: (not each.startswith(("math", "text")), each)):
        name = package.rpartition("/")[2]
        if not re.match(GO_RARE, package):
            known = [f"{name}.{each}" for each in members[package] if len(each) < 16 and (package, each) != MATH_READ]
            yield package, known if re.fullmatch(GO_UNCLEAR, name) else [name]


def rust() -> Iterator[Row]:
    """A trait is marked with `!`, since its methods need it in scope where its name is not written."""
    docs = Path(run("rustc", "--print", "sysroot"), "share/doc/rust/html/std")
    prelude = re.findall(r'id="reexport\.(\w+)"', (docs / "prelude/v1/index.html").read_text())
    link = r'href="(([\w/]*?)/?(struct|enum|trait|type|macro|primitive)\.(\w+)\.html)'
    pages = re.findall(link, (docs / "all.html").read_text())
    items = [item for page, *item in pages if "stab unstable" not in (docs / page).read_text().split("top-doc")[0]]
    built_in = [*prelude, "TryFrom", "TryInto", "FromIterator", *(name for place, _, name in items if not place)]
    yield "-", [*built_in, "std", "core", "alloc"]
    yield "std", [*(each for each in RUST.split() if "/" not in each and each != "str"), "ptr"]
    yield "std/sync", ["mpsc", "atomic"]
    yield "std/cmp", [f"Ordering.{each}" for each in ("Less", "Equal", "Greater")]
    yield "std/sync/atomic", [f"Ordering.{each}" for each in ("Relaxed", "SeqCst", "Acquire", "Release", "AcqRel")]
    yield "std/fmt", ["Debug!", "Display!"]  # the prelude has only the macros that derive `Debug` and `Hash`
    yield "std/error", ["Error!"]
    yield "std/hash", ["Hash!"]
    for module in RUST.split():
        own = [(kind, name) for place, kind, name in items if place == module and kind != "macro"]
        if module in ("iter", "str", "env"):  # their structs are iterators, which are seldom named
            own = [(kind, name) for kind, name in own if kind == "trait" or name in ("Peekable", "Chars", "Utf8Error")]
        own = [(kind, name) for kind, name in own if name not in {*RUST_UNCLEAR, *built_in}]
        yield f"std/{module}", [name + "!" * (kind == "trait") for kind, name in own]


def java() -> Iterator[Row]:
    """The public classes, which `javap` tells from the others."""
    archives = (ZipFile(home("javac") / f"jmods/java.{each}.jmod") for each in ("base", "sql", "net.http"))
    files = [name for archive in archives for name in archive.namelist()]
    for package in ("lang", *JAVA.split()):
        classes = [found[1] for name in files if (found := re.fullmatch(rf"classes/(java/{package}/\w+)\.class", name))]
        public = re.findall(r"(?m)^public [\w -]*(?:class|interface) [\w.]+\.(\w+)", run("javap", *classes))
        yield "-" if package == "lang" else f"java/{package}", sorted(public)


if __name__ == "__main__":
    for rows in (python, javascript, go, rust, java):
        for module, names in rows():
            for line in textwrap.wrap(" ".join(dict.fromkeys(names)), 400):
                print(rows.__name__, module, line)
