"""Lists the prompt formats, one row a family, and tells a model's family from its vocabulary."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from copilot_server.errors import UserError
from copilot_server.vocabulary import Vocabulary


@dataclass(frozen=True)
class Sentinel:
    """Stands for a control token in a template."""

    spelling: str


# A string is text, with fields in braces.
Template = tuple[Sentinel | str, ...]
PREFIX, SUFFIX = "{prefix}", "{suffix}"


@dataclass(frozen=True)
class Files:
    """Says how a family was shown several files: the repository, each other file, then the current one."""

    other: Template
    current: Template
    repo: Template = ()
    path_in_prefix: bool = False


@dataclass(frozen=True)
class Family:
    """Describes the prompt format that a line of models was trained on."""

    name: str
    orders: Mapping[str, Template]  # the first is the default; "spm" is a different layout in different families
    bos: bool = False
    files: Files | None = None  # without it, other files become comments at the top of the prefix
    also_has: tuple[str, ...] = ()  # tokens that tell it from families with the same sentinels
    named: str = ""  # needed in the model's or its pre-tokenizer's name, where the tokens do not tell
    known_by: str = ""  # a token that will do in place of that name
    trained: str = ""  # general models have these tokens too; a name without this may have had no FIM training

    @property
    def fim(self) -> bool:
        return bool(self.sentinels)

    @property
    def sentinels(self) -> tuple[str, ...]:
        parts = (part for order in self.orders.values() for part in order)
        return tuple(dict.fromkeys(part.spelling for part in parts if isinstance(part, Sentinel)))


def _layouts(prefix: str, suffix: str, middle: str) -> dict[str, Template]:
    pre, suf, mid = Sentinel(prefix), Sentinel(suffix), Sentinel(middle)
    return {
        "psm": (pre, PREFIX, suf, SUFFIX, mid),
        "joined": (pre, suf, SUFFIX, mid, PREFIX),
        "swapped": (suf, SUFFIX, pre, PREFIX, mid),
    }


_LLAMA = _layouts("▁<PRE>", "▁<SUF>", "▁<MID>")
_DEEPSEEK = _layouts("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>")
_SEED = _layouts("<[fim-prefix]>", "<[fim-suffix]>", "<[fim-middle]>")
_PIPED = _layouts("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>")
_GLM = _layouts("<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>")
_STAR = _layouts("<fim_prefix>", "<fim_suffix>", "<fim_middle>")


def _qwen(name: str, named: str = "") -> Family:
    separator = Sentinel("<|file_sep|>")
    files = Files((separator, "{path}\n{text}"), (separator, "{path}\n"), (Sentinel("<|repo_name|>"), "{repo}\n"))
    return Family(name, {"psm": _PIPED["psm"]}, files=files, also_has=("<|file_sep|>",), named=named, trained="coder")


NO_FIM = Family("none", {"psm": (PREFIX,)}, bos=True)

# Detection takes the first row that fits.
FAMILIES = (
    # SPM keeps the suffix ahead of the typing, but was never trained on a split token: it relies on healing.
    Family("codellama", {"spm": _LLAMA["joined"], "psm": _LLAMA["psm"]}, bos=True),
    Family("deepseek-coder", {"psm": _DEEPSEEK["psm"]}, bos=True),
    Family("seed-coder", {"spm": _SEED["swapped"]}),
    _qwen("qwen3-coder", named="qwen3"),
    _qwen("qwen2.5-coder"),
    Family(
        "codegemma",
        {"psm": _PIPED["psm"]},
        bos=True,
        files=Files(("{path}\n{text}", Sentinel("<|file_separator|>")), ("{path}\n",)),
        also_has=("<|file_separator|>",),
        trained="code",
    ),
    # Phi and OLMo have the same three tokens, and no training in them.
    Family("granite", {"psm": _PIPED["psm"]}, named="granite", known_by="<|start_of_role|>"),
    Family("glm", {"psm": _GLM["psm"]}, trained="glm"),
    Family(
        "mellum",
        {"spm": _STAR["swapped"]},
        files=Files((Sentinel("<filename>"), "{path}\n{text}"), (Sentinel("<filename>"), "{path}\n")),
        named="mellum",
    ),
    Family(
        "starcoder2",
        {"psm": _STAR["psm"], "spm": _STAR["joined"]},
        files=Files(
            (Sentinel("<file_sep>"), "{path}\n{text}"),
            (Sentinel("<file_sep>"),),
            (Sentinel("<repo_name>"), "{repo}"),
            path_in_prefix=True,
        ),
        also_has=("<file_sep>",),
    ),
    Family("starcoder", {"psm": _STAR["psm"], "spm": _STAR["joined"]}),
    Family("codestral", {"spm": (Sentinel("[SUFFIX]"), SUFFIX, Sentinel("[PREFIX]"), PREFIX)}, True, named="codestral"),
    NO_FIM,
)

_LOST_FIM = "keeps the FIM tokens of the model that it was made from, but fills in the middle badly"
_NEXT_EDIT = "was tuned to predict the next edit, and how well it still fills in the middle is not known"
# What is known of models whose tokens mislead, by a pattern for their names. None is good news.
_REPUTATIONS = {
    r"sweep-next-edit-v2": None,
    r"sweep-next-edit": f"{_NEXT_EDIT}. If suggestions are poor, use Qwen2.5-Coder or Sweep's v2.",
    r"(?<![a-z])zeta[-_]?2[._]1": f"{_LOST_FIM}. Use that model, --model seed-coder-8b.",
    r"(?<![a-z])zeta(?![a-z])": f"{_NEXT_EDIT}. If suggestions are poor, use Seed-Coder or Qwen2.5-Coder.",
    r"granite[-_]?4[._]2": f"{_LOST_FIM}. Use Granite 4.1.",
}


def family_named(name: str) -> Family:
    for family in FAMILIES:
        if family.name == name.lower():
            return family
    raise UserError(f"there is no family {name!r}; choose one of {', '.join(family.name for family in FAMILIES)}")


def choose_family(vocabulary: Vocabulary, model_name: str, override: str | None = None) -> Family:
    if override:
        family = family_named(override)
        if missing := [spelling for spelling in family.sentinels if spelling not in vocabulary.ids]:
            raise UserError(f"{model_name} lacks the {family.name} token {missing[0]}; leave out --family to detect it")
        return family
    names = f"{model_name} {vocabulary.pre_tokenizer}".lower()
    return next(
        family
        for family in FAMILIES
        if (family.named in names or family.known_by in vocabulary.ids)
        and all(token in vocabulary.ids for token in family.sentinels + family.also_has)
    )


def family_warning(family: Family, model_name: str) -> str | None:
    if not family.fim:
        return (
            f"{model_name} runs without fill-in-the-middle (FIM): it sees only the text before the cursor. "
            "A code model such as Qwen2.5-Coder sees both sides."
        )
    for pattern, doubt in _REPUTATIONS.items():
        if re.search(pattern, model_name, re.IGNORECASE):
            return doubt and f"{model_name} {doubt}"
    if not re.search(family.trained, model_name, re.IGNORECASE):
        return (
            f"{model_name} has {family.name}'s FIM tokens, but its name does not show that it was trained on them. "
            "If suggestions are poor, use a coder model or --family none."
        )
    return None
