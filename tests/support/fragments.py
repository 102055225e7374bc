"""Short texts whose repetition can make a parser or a pattern slow. Each comes with what must stand before it."""

OPENERS = [
    "(",
    "[",
    "{",
    "<",
    "a<",
    "<a>",
    "<a ",
    "</",
    "${",
    '"${',
    "#{",
    "$(",
    "f(",
    "[=",
    "- ",
    "? ",
    "if a:\n ",
    "do ",
]
COMMENT_MARKS = ["/*", "/*" * 40 + "\n", "//", "#", "# \n", "--[", "<!--", "(*", "{-", "@a ", "@a(", "=begin\n"]
QUOTES = ['"', "'", "`", '"""', "```", "` ", '"\\', "\\", 'f"{', "r#", "<<A ", "<<A\n", "%(", "=/[", "\ud83d", "😀"]
SPACE_AND_WORDS = [
    " ",
    "\t",
    "\n",
    "\r",
    "\r\n",
    "\0",
    "a",
    "a ",
    "a.",
    "a,",
    "aA",
    "1",
    "_",
    "import a",
    "from a ",
    "a::",
]
PATH_CHARACTERS = ["~", "/", ".", "../", "a/", "%", "%2f", ".bak", "secret-", "service", "*", "a://"]
MARKS = ["<fim_prefix>", "<fim_suffix>", "<|file_sep|>", "<file_sep>a\n", "<|endoftext|>", "<PRE>", " File uri: "]
LED = [
    ("-----BEGIN ", "PRIVATE KEY "),
    ("", "-----BEGIN PRIVATE KEY-----" + ("a" * 39 + " ") * 4),
    ("", "-----BEGIN PRIVATE KEY-----"),
    ("", "-----BEGIN "),
    ("# Path: ", " "),
    ("# Path: a.py\n", "# \n"),
    ("# Path: a.py\n", "# Compare this snippet:\n"),
    ("<!-- Path: a.html -->\n<!-- ", " -->"),
    ("", "\nCompare this snippet from :"),
    ("", "\nCompare this snippet:"),
    ("+++++ a\n", "\n\n+++++ a\n"),
    ("+++++ a\n", "\n"),
    ("<|repo_name|>", "<|file_sep|>"),
    ("<fim_prefix>", "<fim_suffix><fim_middle>"),
    ("<file_sep>", "<file_sep><fim_prefix><fim_suffix><fim_middle>"),
    ("<|repo_name|><|system_separator_istruction_repository_level|>", "<"),
    ("<|file_sep|>", "\n<|file_sep|>updated/\n<|file_sep|>current/"),
    ("import ", "a, "),
    ("use ", "a::{"),
]
PLAIN = OPENERS + COMMENT_MARKS + QUOTES + SPACE_AND_WORDS + PATH_CHARACTERS + MARKS
FRAGMENTS = [("", fragment) for fragment in PLAIN] + LED


def repeated(fragment, length):
    """About `length` characters."""
    lead, unit = fragment
    return lead + unit * max(1, (length - len(lead)) // len(unit))
