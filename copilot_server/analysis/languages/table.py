"""One row for each language, with all that is known about it; and how a client's id or a path finds its row."""

import re
from dataclasses import dataclass
from functools import lru_cache

from copilot_server.analysis.languages import literals as lit
from copilot_server.analysis.languages.grammars import c, dynamic, go, jvm, python, rust, script, shell
from copilot_server.analysis.languages.grammars.base import Grammar
from copilot_server.analysis.languages.literals import Literal


@dataclass(frozen=True)
class Imports:
    """How a language names other files."""

    patterns: tuple[str, ...] = ()  # each with the group `module`, and perhaps `names` and `alias`
    as_paths: bool = False  # modules are written with slashes, not dots
    aliases: bool = False  # a name outside braces stands for the whole module
    # A package is "entry", its __init__ or index file; "files", each imported alone; or "folder", imported whole.
    package: str = "entry"
    exports: bool = False  # only what a file exports can be imported, by name, by default or as a type
    submodules: bool = False  # what is imported from a module may be a module


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    ids: str = ""  # what VS Code, Neovim and Helix call it, besides `name`
    files: str = ""  # extensions and whole file names, in lower case
    literals: tuple[Literal, ...] = (lit.DOUBLE, lit.CHARACTER)  # the first that matches wins
    grammar: str | None = None  # "x.f" is the function `f` of the module `tree_sitter_x`
    brackets: str = "()[]{}"
    blocks: tuple[tuple[str, str], ...] = ()  # keyword brackets: a pattern that opens, the word that closes
    tags: bool = False  # <a> and </a> are brackets
    elements: bool = False  # so are they inside code, with text between them, as in JSX
    offside: bool = False  # a final colon opens a block that only indentation closes
    chains: bool = False  # a line that parses may still go on in the next, with `.call()`
    prose: bool = False
    tabs: bool = False  # blocks are indented with tabs, whatever the file shows
    strict_lists: bool = False  # no comma may follow the last item
    lone_parens: bool = False  # `)` may stand without `(`
    needs_body: bool = False  # a block that has no statement is an error
    bare_calls: bool = False  # a name alone may be a call
    block_scalars: bool = False  # any indented line may be free text
    dialects: bool = False  # its files often hold what the grammar lacks: C++ in a header, Tailwind, a template
    preamble: str = ""  # what the grammar needs before a piece from the middle of a file
    comment: str = "// {}"  # how a prompt shows a line of another file
    telltale: str = ""  # a pattern for lines that few other languages have, to guess the language by
    embedded: bool = False  # such lines also occur inside other code, so they count for little
    imports: Imports = Imports()
    scopes: Grammar | None = None  # where its names are declared and seen; renames need it
    kin: str | None = None  # the language whose definitions it can use
    defines: bool = True  # its grammar has definitions to index
    config: bool = False  # its files often hold passwords, so only open ones are indexed

    @property
    def family(self) -> str:
        """Returns the name that it shares with the languages whose definitions it can use."""
        return self.kin or self.name


_C = (*lit.SLASHES, lit.DIRECTIVE, lit.DOUBLE, lit.CHARACTER)
_JVM = (*lit.SLASHES, lit.TRIPLE_DOUBLE, lit.DOUBLE, lit.CHARACTER)
_DOLLAR_JVM = (*lit.SLASHES, lit.TRIPLE_DOUBLE, lit.DOLLAR_BRACES, lit.DOUBLE, lit.CHARACTER)
_SWIFT = (*lit.SLASHES, lit.TRIPLE_DOUBLE, lit.SWIFT_RAW, lit.interpolated('"', r"\\", "()"), lit.DOUBLE)
_DART = (lit.TRIPLE_SINGLE, *_DOLLAR_JVM, lit.interpolated("'", r"\$", quote="'"), lit.SINGLE)
_TEMPLATE_LINE = lit.interpolated("`", r"\$", quote="`")
_SCRIPT = (*lit.SLASHES, lit.DOUBLE, lit.NOT_APOSTROPHE, _TEMPLATE_LINE, lit.TEMPLATE, lit.REGEX)
_HASHED = (lit.SPACED_HASH, lit.TRIPLE_DOUBLE, lit.DOUBLE, lit.NOT_APOSTROPHE)
_STYLE = (lit.SLASHES[1], lit.DOUBLE, lit.SINGLE)
_MARKUP = (lit.MARKUP_COMMENT, *lit.ATTRIBUTES)
_F_STRINGS = tuple(lit.interpolated(f"{quote}(?<=f{quote})", "", quote=quote) for quote in "\"'")
_PYTHON = (lit.HASH, lit.TRIPLE_DOUBLE, lit.TRIPLE_SINGLE, *_F_STRINGS, lit.DOUBLE, lit.SINGLE)
_GO = (*lit.SLASHES, lit.DOUBLE, lit.CHARACTER, lit.RAW_BACKTICK)
_RUST = (*lit.SLASHES, lit.RUST_RAW, lit.LONG_DOUBLE, lit.CHARACTER)
_CSHARP = (lit.RAW_TRIPLE, lit.VERBATIM, lit.interpolated(r'\$"', ""), *_C)
_LUA = (lit.LUA_COMMENT, lit.DASHES, lit.LUA_STRING, lit.DOUBLE, lit.SINGLE)
_PHP = (
    *lit.SLASHES,
    lit.line_comment(r"#(?!\[)"),
    lit.heredoc(r"<<<['\"]?\w+['\"]?"),
    lit.LONG_DOUBLE,
    lit.LONG_SINGLE,
)
_TERRAFORM = (lit.HASH, *lit.SLASHES, lit.CAPITAL_HEREDOC, lit.DOLLAR_BRACES, lit.DOUBLE)
_LISP = (lit.ESCAPED, lit.block_comment(r"#\|", "|#"), lit.line_comment(";"), lit.LONG_DOUBLE)
_RUBY = (
    lit.line_comment(r"#(?!\{)"),
    lit.block_comment(r"=(?<![^\n]=)begin", "=end"),
    lit.CAPITAL_HEREDOC,
    lit.whole(r"\$['\"]"),
    lit.HASH_BRACES,
    lit.DOUBLE,
    lit.SINGLE,
    lit.RUBY_PERCENT,
    lit.REGEX,
)
_SHELL = (
    lit.ESCAPED,
    lit.SPACED_HASH,
    lit.heredoc(r"<<(?<!<<<)-? ?\\?['\"]?[A-Za-z_]\w*['\"]?"),
    lit.SHELL_SUBSTITUTION,
    lit.LONG_DOUBLE,
    lit.SHELL_SINGLE,
)

_RUBY_BLOCKS = (
    (r"(?:^|[=(;|]|<<)\s*(?:while|until|for)\b(?!:)(?:[^#\n]{0,200}\bdo\b)?", "end"),
    (r"(?:^|[=(;|]|<<)\s*(?:if|unless|case|begin|class|module)\b(?!:)", "end"),
    (r"(?<![\w.:])(?:def\s(?![\w.?!]+(?:\([^)]*\))? = )|do\b(?!:))", "end"),
)
_LUA_BLOCKS = ((r"\b(?:function|if|do)\b", "end"), (r"\brepeat\b", "until"))
_SHELL_BLOCKS = tuple(
    (rf"(?:^|[;&|]|(?<=[({{)])|\b(?:then|else)\b|(?<=\bdo))\s*{word}(?=\s|$)", closer)
    for word, closer in (("if", "fi"), ("case", "esac"), ("do", "done"))
)
_DO_END = ((r"(?<![\w.:])(?:do|fn)\b(?!:)", "end"),)

_GENERIC = (*lit.SLASHES, lit.line_comment(r"#(?<!\S#) "), lit.DOUBLE, lit.CHARACTER)

_DOTTED = (r"(?:import|using|use)\s+(?:static\s+)?(?P<module>[\w.\\]+)[.\\](?P<names>\w+|\*);?",)
_REQUIRE = (r"(?:local (?P<names>\w+) = )?require(?:_relative)?[ (]+['\"](?P<module>[^'\"\n]+)['\"]\)?",)
_JAVA_IMPORTS = Imports(_DOTTED, package="files")
_SCRIPT_IMPORTS = Imports(
    (
        r"(?:import|export)\s(?P<names>(?:[\w\s,{}*$]|//.*+){0,2000}?)from\s*['\"](?P<module>[^'\"\n]+)['\"]",
        r"import\s*['\"](?P<module>[^'\"\n]+)['\"]",
        r"(?:const|let|var)\s(?P<names>[\w\s,{}:$]{1,1000})=\s*require\(['\"](?P<module>[^'\"\n]+)['\"]\)",
    ),
    as_paths=True,
    aliases=True,
    exports=True,
)
_INCLUDES = Imports((r"#\s*include\s*[\"<](?P<module>[^\">\n]+)[\">]",), as_paths=True, aliases=True)
_PYTHON_IMPORTS = Imports(
    (
        r"from\s+(?P<module>[\w.]+)\s+import\s+(?P<names>\((?:[^()#]|#.*+){0,3000}+\)|(?:\\\r?\n|[^\r\n#])+)",
        r"import\s+(?P<module>[\w.]+)(?:\s+as\s+(?P<alias>\w+))?(?:, *[\w.]+(?: +as +\w+)?){0,50}",
    ),
    submodules=True,
)
_GO_IMPORTS = Imports(
    (r"(?:import\s+)?(?:(?P<alias>(?!return\b)[\w.]+) )?\"(?P<module>[\w./~-]+)\"(?=[ \t\r]*(?://|\n))",),
    as_paths=True,
    aliases=True,
    package="folder",
)
_RUST_IMPORTS = Imports(
    (
        r"(?:pub(?:\(\w+\))?\s+)?use\s+(?P<module>\w+(?:::\w+)*)::(?P<names>[^;]{1,2000});",
        r"(?:pub(?:\(\w+\))?\s+)?(?:mod|use)\s+(?P<module>\w+)(?:\s+as\s+(?P<alias>\w+))?;",
    ),
    submodules=True,
)

# A line of code votes for the first row whose `telltale` it matches, so the order of those rows matters.
# One grammar reads JavaScript and TypeScript, and one C and C++. Without a grammar, brackets and indentation decide.
LANGUAGES = (
    Language("php", "", ".php .phtml", _PHP, "php.language_php", preamble="<?php\n", imports=Imports(_DOTTED),
             elements=True,
             telltale=r"<\?php|\$\w+(?:->| = .*;$)|(?:\w+ )*function \w+\(.*\$|(?:use|namespace) \w+\\"
                      r"|(?:if|foreach) \(.*\$\w", scopes=dynamic.Php()),
    Language("python", "py starlark bzl", ".py .pyi .pyw .bzl", _PYTHON, "python.language", offside=True,
             comment="# {}", imports=_PYTHON_IMPORTS, needs_body=True,
             telltale=r"(?:async )?def \w+\(.*[:(,]$|(?:class|if|elif|for|while|with|except) .*:$|try:$"
                      r"|from [\w.]+ import |import \w+(?: as \w+)?$|self\.\w+ = .*[^;]$|\"\"\"\w",
             scopes=python.Python()),
    Language("go", "golang", ".go", _GO, "go.language", imports=_GO_IMPORTS, tabs=True,
             telltale=r"package \w+$|func (?:\(.*\) )?\w+[(\[][^>]*$|(?:if |for )?[\w, ]+ := "
                      r"|type \w+ (?:struct|interface)|import \(", scopes=go.Go()),
    Language("rust", "rs", ".rs", _RUST, "rust.language", chains=True, imports=_RUST_IMPORTS,
             telltale=r"(?:pub\S* )?(?:async |unsafe )?fn \w|let mut |let \w+ = .*(?:::|&\w|\?;)|use \w+::|impl[ <]"
                      r"|#!?\[\w|pub (?:struct|enum|mod) |//! ", scopes=rust.Rust()),
    Language("kotlin", "kt", ".kt .kts", (lit.RAW_TRIPLE, *_DOLLAR_JVM), "kotlin.language", chains=True,
             kin="java", imports=_JAVA_IMPORTS,
             telltale=r"(?:\w+ )*(?:fun [\w<]|val \w+(?::| =))|package \w+\.[\w.]+$|import \w+\.\w+\.[\w.]*[A-Z]\w+$",
             scopes=jvm.Kotlin()),
    Language("csharp", "cs c# c-sharp c_sharp", ".cs .csx", _CSHARP, "c_sharp.language", imports=Imports(_DOTTED),
             telltale=r"using [A-Z][\w.]*;|/// <|.*\{ get;|foreach \(var |(?:public|private) (?:\w+ )+[A-Z]\w+\(.*\)$",
             scopes=c.CSharp()),
    Language("java", "", ".java", _JVM, "java.language", imports=_JAVA_IMPORTS,
             telltale=r"(?:import|package) (?:static )?\w+\.[\w.*]+;|@Override|System\.out"
                      r"|(?:public|private|protected) (?:\w+ )*[\w<>\[\]]+ \w+(?:\([^$:]*\{$|;| =)",
             scopes=jvm.Java()),
    Language("cpp", "c++ cuda cuda-cpp", ".cpp .cc .cxx .hpp .hh .hxx .cu .cuh", (lit.CPP_RAW, *_C), "cpp.language",
             kin="c", imports=_INCLUDES,
             telltale=r"#\s*(?:include|define|ifn?def|endif|pragma)\b|.*\bstd::|template ?<|typedef "
                      r"|(?:static )?(?:int|void|char) \*?\w+\(", scopes=c.Cpp()),
    Language("lua", "luau", ".lua .luau", _LUA, "lua.language", blocks=_LUA_BLOCKS, comment="-- {}",
             imports=Imports(_REQUIRE, aliases=True),
             telltale=r"local (?:function |[\w, ]+ = )|function [\w.:]+\(.*\)$|(?:else)?if [^;]* then$|for [^;]* do$"
                      r"|-- \w", scopes=dynamic.Lua()),
    Language("bash", "sh shell shellscript zsh", ".sh .bash .zsh .bashrc .zshrc .profile", _SHELL, "bash.language",
             blocks=_SHELL_BLOCKS, lone_parens=True, comment="# {}",
             telltale=r"#!.*sh\b|(?:fi|done|esac)$|.*; (?:then|do)$|echo [^;]*$|(?:export |local )?[A-Z_]+=\S"
                      r"|case .* in$|cat <<", scopes=shell.Bash()),
    Language("tsx", "typescriptreact", ".tsx", _SCRIPT, "typescript.language_tsx", chains=True, kin="javascript",
             imports=_SCRIPT_IMPORTS, elements=True,
             telltale=r"(?:export|import) .*(?:[{;]|from .*)$|(?:const|let) [\w{\[][^:]* = "
                      r"|(?:async )?function\b.*\{$|.*(?:===|\) => )", scopes=script.TypeScript()),
    Language("ruby", "rb", ".rb .rake .gemspec gemfile rakefile", _RUBY, "ruby.language", chains=True,
             blocks=_RUBY_BLOCKS, comment="# {}", imports=Imports(_REQUIRE, as_paths=True, aliases=True),
             bare_calls=True,
             telltale=r"def [\w.]+[?!]?(?:\(.*\))?$|require(?:_relative)? ['\"]|.* do(?: \|.*\|)?$"
                      r"|(?:module|elsif|unless) |@\w+ = ", scopes=dynamic.Ruby()),
    Language("html", "erb eruby ejs twig handlebars htmldjango", ".html .htm .erb .ejs .twig .hbs", _MARKUP,
             "html.language", brackets="{}", tags=True, comment="<!-- {} -->", defines=False, embedded=True,
             dialects=True,
             telltale=r"<(?:!DOCTYPE|html|head|body|meta|link|h\d|p|ul|li)\b"),
    Language("css", "", ".css", _STYLE, "css.language", comment="/* {} */", defines=False, dialects=True,
             telltale=r"[a-z-]+: [^;]+(?:px|em|%|important|#\w+|var\(--.*);$|--[\w-]+: |[.#][\w-]+[^(]* \{$|@media ",
             scopes=shell.Css()),
    Language("json", "jsonc json5", ".json .jsonc .json5", (*lit.SLASHES, lit.DOUBLE), "json.language", defines=False,
             config=True, embedded=True, strict_lists=True,
             telltale=r"\"[^\"]+\": [\"\d\[{tfn]"),
    Language("markdown", "md mdx quarto rmd rmarkdown pandoc", ".md .markdown .mdx .qmd .rmd", (lit.FENCE,),
             brackets="", prose=True, comment="<!-- {} -->", embedded=True,
             telltale=r"```|#{2,} [A-Z]|\d\. [A-Z]|\|.*\|$|.*\w\]\(http|[A-Z][a-z]+(?: [\w,']+){3,}[.:]$"),
    Language("yaml", "yml dockercompose docker-compose github-actions-workflow", ".yaml .yml",
             (lit.SPACED_HASH, *lit.YAML_QUOTES), "yaml.language", brackets="[]{}", offside=True, comment="# {}",
             defines=False, config=True, block_scalars=True, embedded=True,
             telltale=r"(?:- )?[a-z][\w-]*:(?: [^;{(=]*[^;,{(])?$", scopes=shell.Yaml()),
    Language("javascript", "js jsx javascriptreact", ".js .mjs .cjs .jsx", _SCRIPT, "javascript.language",
             chains=True, imports=_SCRIPT_IMPORTS, elements=True, scopes=script.JavaScript()),
    Language("typescript", "ts", ".ts .mts .cts", _SCRIPT, "typescript.language_typescript", chains=True,
             kin="javascript", imports=_SCRIPT_IMPORTS, scopes=script.TypeScript()),
    Language("c", "", ".c .h", _C, "c.language", imports=_INCLUDES, dialects=True, scopes=c.C()),
    Language("text", "plaintext rst restructuredtext mail textile mediawiki norg",
             ".txt .rst .textile .wiki .norg", (), brackets="", prose=True),
    Language("gitcommit", "git-commit scminput", "commit_editmsg merge_msg squash_msg", (), brackets="", prose=True,
             comment="# {}"),
    Language("asciidoc", "adoc typst", ".adoc .asciidoc .typ", (), brackets="", prose=True),
    Language("org", "", ".org", (), brackets="", prose=True, comment="# {}"),
    Language("latex", "tex plaintex rnoweb", ".tex .rnw", (lit.whole(r"\\[^a-z\n]"), lit.line_comment("%")),
             brackets="{}", blocks=((r"\\begin\b", "\\end"),), prose=True, comment="% {}"),
    Language("xml", "svg xsl", ".xml .svg .xsl .csproj", _MARKUP, brackets="", tags=True, comment="<!-- {} -->",
             config=True),
    Language("vue", "svelte astro", ".vue .svelte .astro", (lit.MARKUP_COMMENT, *_SCRIPT), comment="<!-- {} -->",
             kin="javascript", imports=_SCRIPT_IMPORTS, elements=True),
    Language("scss", "less", ".scss .less", (lit.line_comment("//(?<!://)"), *_STYLE)),
    Language("swift", "", ".swift", _SWIFT),
    Language("scala", "", ".scala .sbt", _DOLLAR_JVM, imports=Imports(_DOTTED)),
    Language("dart", "", ".dart", _DART),
    Language("groovy", "", ".groovy .gradle", _DART, imports=Imports(_DOTTED)),
    Language("zig", "", ".zig", (lit.line_comment(r"\\\\"), *_C)),
    Language("objective-c", "objc objective-cpp objcpp", ".mm", _C, imports=_INCLUDES),
    Language("protobuf", "proto proto3", ".proto", _C),
    Language("terraform", "hcl tf", ".tf .hcl", _TERRAFORM, comment="# {}"),
    Language("sql", "mysql plsql postgres", ".sql", (lit.DASHES, lit.SLASHES[1], lit.DOUBLE, lit.SHELL_SINGLE),
             comment="-- {}", strict_lists=True),
    Language("haskell", "elm", ".hs .elm", (lit.DASHES, lit.block_comment(r"\{-", "-}"), lit.DOUBLE, lit.CHARACTER),
             comment="-- {}"),
    Language("elixir", "", ".ex .exs", (lit.HASH_BRACES, *_HASHED), blocks=_DO_END, comment="# {}"),
    Language("lisp", "clojure clojurescript scheme racket elisp emacs-lisp commonlisp common-lisp fennel hy edn",
             ".lisp .lsp .el .clj .cljs .cljc .edn .scm .ss .rkt .fnl .hy", _LISP, comment="; {}"),
    Language("vb", "vba vbnet vbscript", ".vb .vbs .bas", (lit.line_comment("'"), Literal('"', '"')), comment="' {}"),
    Language("julia", "", ".jl", (lit.DOLLAR_PARENS, *_HASHED), comment="# {}"),
    Language("perl", "", ".pl .pm", (lit.CAPITAL_HEREDOC, *_HASHED, lit.REGEX), comment="# {}"),
    Language("r", "", ".r", _HASHED, comment="# {}"),
    Language("powershell", "ps1", ".ps1", (*lit.HERE_STRINGS, lit.DOLLAR_PARENS, *_HASHED), comment="# {}"),
    Language("toml", "", ".toml", _HASHED, comment="# {}", config=True),
    Language("dockerfile", "", "dockerfile containerfile", (lit.CAPITAL_HEREDOC, *_HASHED), lone_parens=True,
             comment="# {}"),
    Language("make", "makefile", ".mk makefile", _HASHED, offside=True, lone_parens=True, tabs=True, comment="# {}"),
    # Of these, only the comments are known.
    Language("nix", "fish cmake nim tcl", literals=(lit.DOLLAR_BRACES, *_GENERIC), comment="# {}"),
    Language("ada", "adb vhdl", literals=_GENERIC, comment="-- {}"),
    Language("asm", "", literals=_GENERIC, comment="; {}"),
    Language("ini", "dosini", literals=_GENERIC, comment="; {}", config=True),
    Language("erlang", "erl matlab prolog", literals=_GENERIC, comment="% {}"),
    Language("ocaml", "ml", literals=_GENERIC, comment="(* {} *)"),
    Language("vim", "", literals=_GENERIC, comment='" {}'),
)  # fmt: skip
UNKNOWN = Language("unknown", literals=_GENERIC)

_BY_ID = {alias: row for row in LANGUAGES for alias in (row.name, *row.ids.split())}
_BY_FILE = {name: row for row in LANGUAGES for name in row.files.split()}
# Pairs of a client's id and a path's language in which the path knows better.
_PATH_WINS = {("cpp", "c"), ("typescript", "tsx")}


def language_of(client_id: str | None, path: str | None) -> str | None:
    """Returns the canonical name of a document's language, or None if neither the id nor the path is known."""
    wanted = (client_id or "").strip().lower()
    named = _BY_ID.get(wanted) or _BY_ID.get(wanted.partition(".")[0])  # Neovim has ids like "yaml.ansible"
    file = re.split(r"[/\\]", (path or "")[-300:].lower())[-1]
    found = _BY_FILE.get(file) or _BY_FILE.get(file[file.rfind(".") :])
    if named and found and not file.endswith(".h") and (named.name == "text" or (named.name, found.name) in _PATH_WINS):
        return found.name
    row = named or found
    return row.name if row else None


def comment_style(client_id: str | None, path: str | None) -> str:
    ending = (path or "").rpartition(".")[2]
    return row_for(language_of(client_id, path) or ending).comment


def row_for(language: str | None, path: str | None = None) -> Language:
    return _BY_ID.get(language_of(language, path) or "", UNKNOWN)


@lru_cache(maxsize=16384)
def family_of(path: str) -> str:
    return row_for(None, path).family
