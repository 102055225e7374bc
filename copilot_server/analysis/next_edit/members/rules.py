"""The rule that follows a new field, enum member or key to each place that lists its siblings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from copilot_server.analysis.next_edit.changes import NextEdit
from copilot_server.analysis.next_edit.members.added import CHOICE, FIELD, KEY, AddedMember, added_members
from copilot_server.analysis.next_edit.members.analogy import common
from copilot_server.analysis.next_edit.members.lists import MemberEntry, MemberList, has_most, member_lists, name_of
from copilot_server.analysis.next_edit.workspace import Workspace
from copilot_server.analysis.symbols.syntax import Syntax, text_of
from copilot_server.analysis.text import IDENTIFIER

_MAX_MEMBERS = 4
ARM = re.compile(r"(?:switch|expression)_case|case_clause|match_arm|switch_(?:rule|block_statement_group|section)|elif")
ENTRY = re.compile(r"pair$|keyword_argument|keyed_element|field_initializer")
_PARAMETER = re.compile(r"\w*parameter(?:_declaration)?$")
_CONSTRUCTOR = re.compile(r"(?:\w+ )*(?:__init__|constructor|new|New\w*)\s*[(<]")
_FUNCTION = re.compile(r"function_(?:def|decl|item)|method_de|constructor_decl")
_TYPE = re.compile(r"(?:class|interface|enum|record|struct)_(?:def|decl|item)|type_(?:spec|alias)|impl_item")
# A bare list of a type's fields is meant to have them all only in such a statement or function.
_WANTS_ALL = re.compile(
    r"(?i:\b(?:select|insert|update)\b|hash|\bscan\(|\bexec|__eq__|__slots__|__match_args__|fields|columns|header|row\b|tuple)"
)
_COLUMNS = re.compile(r"(?i)\b(?:select|insert|update|returning)\b|(?:header|columns|fields)\w*\W+[\w, ]*$")
_VALUES = re.compile(r"(?i)[^()]*\)[\s\"'`+]*values[\s\"'`+]*\(([^()]*)\)")
_TYPED = re.compile(r"""(?<=[a-z])[A-Z][a-z]+\d*(?=\()|(?<=[ (])(?P<constant>(?i:true|false)\b|\d[\d.]*\b|""|'')""")
_TESTS_MEMBERSHIP = re.compile(r"^(?!.*\bfor\b).* in [(\[{]|\bmatches!|\.(?:includes|contains|has)\(")
_ALL_CHOICES = re.compile(r"(?<![a-zA-Z])(?i:all|every)(?![a-z])|(?i:values|variants|options|choices|order)")
_FALLS_THROUGH = ("switch_case", "switch_block_statement_group", "case_statement")
_LEAVES = re.compile(r"\b(?:break|return|throw|continue|yield)\b")
# After a field: what can be done only with values of some types.
_OPERATION = re.compile(r" [-+*/%]=? |\.(?!clone|hash|to_?[sS]tring|to_owned|fmt|cmp|eq|copy)\w+\(")
_IS_EMPTY = re.compile(r"[:=] *(?:None|null|nil|undefined|(?:vec!)?\[\]|\w+::(?:new|default)\(\));?$")
_KEY = re.compile(r"\S+ +")
_AFTER_AN_ITEM = re.compile(r"([,;]?)[ \t]*(?:(?://|#).*?)?(\r?\n)")


def member_edits(workspace: Workspace) -> Iterator[NextEdit]:
    """Yields the new members' items for the lists of the workspace's document, from the cursor down."""
    document = workspace.document
    for added in added_members(workspace)[:_MAX_MEMBERS]:
        is_own = added.document.path == document.path
        if added.document.language.family != document.language.family or not (is_own or added.owner):
            continue
        if not is_own and not re.search(rf"\b{re.escape(added.owner)}\b", document.text):
            continue
        syntax, name = workspace.syntax(document), added.member.name
        lists = (each for each in member_lists(syntax, added) if _is_about(syntax, added, each))
        edits = [edit for each in lists for edit in _extended(syntax, added, each)]
        for edit in sorted(edits, key=lambda each: (each.start < workspace.cursor, each.start)):
            why = f"`{name}` is a new {added.kind}, and its siblings are listed here."
            yield replace(edit, rule=f"member {name}", why=why, needs_pause=added.is_being_typed)


def member_words(workspace: Workspace) -> list[str]:
    """Returns the names of the types that have a new member."""
    return [added.owner for added in added_members(workspace)[:_MAX_MEMBERS] if added.owner]


def _is_about(syntax: Syntax, added: AddedMember, listed: MemberList) -> bool:
    """Returns whether the list is of this declaration's members, and not of another's with the same names."""
    document, owner = syntax.document, re.compile(rf"\b{re.escape(added.owner)}\b" if added.owner else r"(?!)")
    is_own = document.path == added.document.path
    if is_own and (listed.path[0].start_byte, listed.path[0].end_byte) == added.list_span:
        return any(_FUNCTION.match(item.type) for item in listed.items)  # the getters beside the fields
    if _is_other_literal(syntax, added, listed):
        return False
    for node in listed.path[:-1]:
        is_function, is_type = _FUNCTION.match(node.type), _TYPE.match(node.type)
        if (is_function or is_type) and is_own and node.start_byte <= added.list_span[0] < node.end_byte:
            return True
        if is_function and owner.search(document.text, node.start_byte, node.end_byte):
            return True
        if is_type:
            is_heir = owner.search(text_of(node, document).partition("\n")[0])
            return bool(is_heir)
    top = listed.path[-2:][0]
    names = set(map(name_of, listed.items))
    is_telling = is_own and len(names) > 2 and names >= added.siblings.keys()
    is_named = owner.search(document.text, top.start_byte, top.end_byte)
    return bool(is_named or is_telling)


def _is_other_literal(syntax: Syntax, added: AddedMember, listed: MemberList) -> bool:
    """Returns whether the list gives another type's fields or another function's arguments."""
    if added.kind == CHOICE or not ENTRY.match(listed.items[0].type) or len(listed.path) < 2:
        return False
    made = re.match(r"[\w.:]+(?=\s*[({])", text_of(listed.path[1], syntax.document))
    return made is not None and listed.items[0].type != "pair" and not _makes(made[0], added.owner)


def _makes(callee: str, owner: str) -> bool:
    return re.split(r"\W+", callee)[-1] in (owner, "Self", "cls", "dict", "__class__")


def _extended(syntax: Syntax, added: AddedMember, listed: MemberList) -> Iterator[NextEdit]:
    """Yields the new item for each pattern that most siblings follow, or else one with a hole."""
    text, items = syntax.document.text, listed.items
    written = {item.start: _rewritten(syntax, added, item) for item in items if name_of(item) != added.member.name}
    own = [text[item.start : item.end] for item in items if name_of(item) == added.member.name]
    others = [
        item for item in items if item.start in written and not falls_through(item.type, text[item.start : item.end])
    ]
    patterns: dict[str, list[MemberEntry]] = defaultdict(list)
    for item in others:
        patterns[written[item.start]].append(item)
    is_single = len(others) == len(set(map(name_of, others)))
    if (is_single and own) or len(others) < 2:
        return
    regular = [group for group in patterns.values() if has_most(added, set(map(name_of, group)))]
    for group in [others] if is_single else regular:
        if all(len(own) < len(regular) and _head(each) != _head(written[group[0].start]) for each in own):
            is_sentence = listed.joiner == "+" and group[0].type == "labelled"  # its first label has no comma before it
            new, hole = _new_item(added, group[is_sentence:], written)
            if not _suits(syntax, added, group, new):
                key = re.match(r"""["']?\w+["']?(?:: +|=)""", new) if ENTRY.match(group[0].type) else None
                new, hole = (key[0], key.end()) if key else ("", None)
            if _is_wanted(syntax, added, listed, group, new, hole):
                yield from _inserted(syntax, added, listed, group, new, hole)


def falls_through(kind: str, text: str) -> bool:
    """Returns whether a node of this type and text is an arm of a switch that goes on into the one below it."""
    return kind in _FALLS_THROUGH and not _LEAVES.search(text)


def _suits(syntax: Syntax, added: AddedMember, group: list[MemberEntry], new: str) -> bool:
    """Returns False if the item does to a field what its siblings show only for values of another sort."""
    member, sorts = added.member, {added.siblings[name_of(item)].sort for item in group}
    is_new_type = member.type not in ("", *(added.siblings[name_of(item)].type for item in group))
    if is_new_type and re.search(rf"\b{re.escape(member.type)}(?:::|\.)[A-Z]\w*\b(?!\()", new):
        return False  # a constant of the siblings' type
    if added.kind != FIELD or not member.sort or member.sort in sorts:
        return True
    if re.search("[=!]=", new) and re.match(syntax.grammar.uncompared, member.type):
        return False
    is_operand = any(_OPERATION.match(new, each.end) for each in added.spellings.mentions(new))
    return not (is_operand and len(sorts) == 1 and all(sorts))


def _head(item: str) -> list[str]:
    return IDENTIFIER.findall(re.split(r"[=({]", item)[0])[-1:]


def _rewritten(syntax: Syntax, added: AddedMember, item: MemberEntry) -> str:
    """Returns a sibling's item with the new member's name in place of its own, and likewise its type."""
    text, pieces, at = syntax.document.text, [], item.start
    old_type, new_type = added.siblings[name_of(item)].type, added.member.type
    for mention in item.mentions:
        if text[mention.start : mention.end] != old_type:
            in_string = item.type == "column" or bool(re.search(r"""["'`][\w .:/-]*$""", text[at : mention.start]))
            pieces += [text[at : mention.start], added.spellings.spelt(added.member.name, mention, text, in_string)]
            at = mention.end
    pieces.append(text[at : item.end])
    if old_type and new_type:
        typed = re.compile(rf"(?<!\w){re.escape(old_type)}(?!\w)")
        pieces[::2] = [typed.sub(lambda _: new_type, piece) for piece in pieces[::2]]
    return re.sub(r"(?<=\S)  +(?=\S)", " ", "".join(pieces))


def _new_item(added: AddedMember, group: list[MemberEntry], written: dict[int, str]) -> tuple[str, int | None]:
    """Returns the new member's item, and the offset of its hole if the siblings do not show all of it."""
    by_name, size = {name_of(item): item for item in group}, added.spellings.size
    models = [by_name[name] for name in added.siblings if name in by_name]
    if size(added.member.name) > 1 and len({re.sub("[-_]", "", written[item.start].lower()) for item in models}) == 1:
        models = [item for item in models if size(name_of(item)) > 1] or models  # only they show how parts are joined
    texts = [written[item.start] for item in models]
    alike = [item for item in models if added.member.type and added.siblings[name_of(item)].type == added.member.type]
    if alike and len(alike[0].mentions) + ("." in written[alike[0].start].partition("(")[2]) > 1:
        texts = [written[item.start] for item in alike]
    elif alike and all(_IS_EMPTY.search(written[item.start]) for item in alike):
        texts = [written[alike[0].start]]
    commonest = max(texts, key=texts.count)
    if len(texts) > 2 and texts.count(commonest) > len(texts) / 2 and commonest in texts[:2]:
        texts = [commonest]
    new, hole = common(texts)
    sorts = {added.siblings[name_of(item)].sort for item in models}
    is_unlike = not alike if added.member.type else added.kind == FIELD and added.member.sort not in ("", *sorts)
    if hole is None and is_unlike:  # neither `writeString(name)` nor `= ""` suits a number
        types = {word.lower() for item in models for word in IDENTIFIER.findall(added.siblings[name_of(item)].type)}
        found = (each for each in _TYPED.finditer(new) if each["constant"] or each[0].lower() in types)
        if typed := next(found, None):
            return new[: typed.start()] + new[typed.end() :], typed.start()
    return new, hole


def _is_wanted(
    syntax: Syntax, added: AddedMember, listed: MemberList, group: list[MemberEntry], new: str, hole: int | None
) -> bool:
    """Returns whether such a list is meant to have every member, and the new item has all that it needs."""
    document, kind = syntax.document, group[0].type
    mentions = added.spellings.mentions(new)
    if not (count := sum(each.name == added.member.name for each in mentions)) or len(mentions) > count:
        return False
    function = next((node for node in listed.path if _FUNCTION.match(node.type)), None)
    header = text_of(function, document).partition("\n")[0]
    if listed.path[0].type.endswith(("parameters", "parameter_list")):
        is_constructor = function and (_CONSTRUCTOR.match(header) or function.type == "constructor_declaration")
        is_set = function and f".{added.member.name} = " in document.text[function.start_byte : function.end_byte]
        is_set = is_set and not re.search(rf"= {re.escape(added.member.name.strip('_'))}\b", document.text)
        return (
            bool(is_constructor) and added.kind == FIELD and hole is None and not (added.member.has_default or is_set)
        )
    if function and not _has_its_variable(syntax, added, group[0], (function.start_byte, function.end_byte)):
        return False
    if kind == "column":
        if added.after and re.search(r"\w\[\d+\]|\.get\w*\(\d+\)", text_of(function, document)):
            return False  # the later columns are read by their numbers
        return hole is None and (count > 1 or bool(_COLUMNS.search(document.text, _statement(listed), group[0].start)))
    if added.kind == FIELD and added.member.has_default and kind == "decorated_definition":
        return False
    if ARM.match(kind):
        # Arms that all do the same are a test, which the new member need not pass.
        return (hole is not None or count > 1) if added.kind == CHOICE else hole is None
    is_entry = bool(ENTRY.match(kind))
    if added.kind == CHOICE:
        is_test = listed.joiner not in (None, "", "|") or any(ARM.match(node.type) for node in listed.path[:2])
        if is_entry:
            return not re.search(r"\b[Tt]rue$", new)  # a set that is written as a map
        return hole is None and not is_test and (count > 1 or _lists_all(syntax, added, listed, header))
    is_statement = listed.joiner is None and bool(re.search(r"statement|^assign", kind))
    if hole is not None or (is_entry and count == 1):
        is_computed = re.search(r"[-+*/|&]=", new)  # what is done to the siblings may not suit it at all
        is_needed = (
            not is_computed and not added.member.has_default and set(map(name_of, group)) >= added.siblings.keys()
        )
        return added.kind != KEY and (count > 1 or ((is_entry or is_statement) and is_needed))
    if count > 1 or "shorthand" in kind or is_statement:
        return listed.joiner != "+" or '"' in new
    around = header + document.text[_statement(listed) : group[0].start]
    is_made = len(listed.path) > 1 and _makes(text_of(listed.path[1], document).partition("(")[0], added.owner)
    has_format = re.search(r"""%[sdv]|\{\}""", around) and not _COLUMNS.search(around)
    return listed.joiner in (None, "", "^") and bool(is_made or _WANTS_ALL.search(around)) and not has_format


def _lists_all(syntax: Syntax, added: AddedMember, listed: MemberList, header: str) -> bool:
    """Returns whether a list of an enum's members is meant to have all, and not those that have something in common."""
    document, items = syntax.document, listed.items
    before = document.text[_statement(listed) : items[0].start]
    after = document.text[items[-1].end : document.offset(document.row(items[-1].end) + 1)]
    if _TESTS_MEMBERSHIP.search(before + after) or not set(map(name_of, items)) >= added.siblings.keys():
        return False
    plural = rf"(?i)\b{re.escape(added.owner)}e?s\b|\bfor\b"
    return len(items) > 2 or bool(_ALL_CHOICES.search(header + before) or re.search(plural, header + before))


def _statement(listed: MemberList) -> int:
    """Returns where the statement starts that holds the list."""
    holders = zip(listed.path, listed.path[1:], strict=False)
    return next(
        (n for n, up in holders if re.search("block|statement_list|body", up.type)), listed.path[-2:][0]
    ).start_byte


def _has_its_variable(syntax: Syntax, added: AddedMember, model: MemberEntry, function: tuple[int, int]) -> bool:
    """Returns False if the sibling's item uses a variable of the function, and the new member has none there."""
    text = syntax.document.text

    def is_variable(start: int, end: int) -> bool:
        leaf = next(iter(syntax.path(start)), None)
        is_bare = not re.search(r"(?:\.|::|->)$", text[start - 2 : start]) and not re.match(
            r"=(?!=)|:(?![:=])", text[end:][:2]
        )
        return is_bare and leaf is not None and leaf.node.type.endswith("identifier") and leaf.node.start_byte == start

    if "pattern" in model.type or added.kind == CHOICE or not any(is_variable(*m[:2]) for m in model.mentions):
        return True
    before = added.spellings.mentions(text, function[0], model.start)
    declared = {each.name for each in before if not text.endswith((".", '"', "'"), 0, each.start)}
    return name_of(model) not in declared or added.member.name in declared


def _inserted(
    syntax: Syntax, added: AddedMember, listed: MemberList, group: list[MemberEntry], new: str, hole: int | None
) -> Iterator[NextEdit]:
    """Yields the edit that puts an item where its member stands among the others, laid out as they are."""
    document, text = syntax.document, syntax.document.text
    by_name = {name_of(item): item for item in group}
    above = next((by_name[each.name] for each in reversed(added.before) if each.name in by_name), None)
    anchor = group[-1] if not added.after else above or group[0]
    is_first = bool(added.after) and not above
    at = max(group.index(anchor), 1)
    gap = text[group[at - 1].end : group[at].start]
    line_start = document.offset(document.row(anchor.start))
    indent, rest = text[line_start : anchor.start], _AFTER_AN_ITEM.match(text, anchor.end)
    mark = listed.joiner or re.match(r"\s*([,;]?)", gap)[1]  # type: ignore[index]
    if gap.strip() != mark and listed.joiner != "else":
        gap = f"{mark}{document.line_end}{indent}" if not indent.strip() and not listed.joiner else f"{mark} "
        gap = f" {gap}" if listed.joiner else gap
    if not indent.strip() and rest and rest[1] == mark and not is_first and listed.joiner is None:
        head = document.line_end * (gap.count("\n") > 1 or _FUNCTION.match(anchor.type) is not None) + indent
        start, head, tail = rest.end(), head, mark + rest[2]
    else:
        start, head, tail = (anchor.start, "", gap) if is_first else (anchor.end, gap, "")
    new, hole = _aligned(new, hole, [text[item.start : item.end] for item in group])
    is_whole = by_name.keys() >= added.siblings.keys() and added.kind != KEY
    edit = NextEdit(start, start, head + new + tail, is_guess=not is_whole, examples=len(group))
    edit = replace(edit, hole=None if hole is None else len(head) + hole)
    values = _VALUES.match(text, start) if anchor.type == "column" else None
    if not values:
        yield edit
        return
    marks = [each.strip() for each in values[1].split(",")]
    if len(set(marks)) == 1 or marks[-1][:1] == ":" or (marks[-1] == f"${len(marks)}" and values[0].startswith(")")):
        value = marks[0] if len(set(marks)) == 1 else f":{new}" if marks[-1][0] == ":" else f"${len(marks) + 1}"
        if len(set(marks)) == 1 or values[0].startswith(")"):
            yield replace(edit, end=values.end(1), text=f"{edit.text}{text[start : values.end(1)]}, {value}")


def _aligned(new: str, hole: int | None, others: list[str]) -> tuple[str, int | None]:
    """Returns the item with its value in the column of the others' values, if they are padded to one."""
    keys = [_KEY.match(each) for each in (new, *others)]
    own, *padded = (key[0] for key in keys if key) if all(keys) else ("",)
    if len(set(map(len, padded))) != 1 or not any(key.endswith("  ") for key in padded):
        return new, hole
    key = own.ljust(len(padded[0]))
    return key + new[len(own) :], hole and hole + (len(key) - len(own)) * (hole >= len(own))
