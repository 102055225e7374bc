"""A config in Helix's languages.toml. It is edited a table at a time, since tomlkit would reorder a whole file's."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from copilot_server.local.merge import appended
from copilot_server.settings import APP_NAME

_SERVERS, _LISTED = "language-server", "language-servers"
_OWN_KEYS = ("command", "args", "environment")  # the user may change the others


def add(text: str, config: str) -> str:
    present, wanted = _read(text), _read(config)
    own, lists = wanted[_SERVERS][APP_NAME], _lists(wanted)
    new_languages = [each for each in wanted["language"] if each["name"] not in _lists(present)]
    has_server, tables = APP_NAME in present.get(_SERVERS, {}), list(map(tomlkit.parse, _tables(text)))
    for table in tables:
        for language in _languages(table):
            if _LISTED not in language and language.get("name") in lists:
                _put(language, _LISTED, lists[language["name"]])
            elif _LISTED in language and not any(map(_is_own, language[_LISTED])):
                language[_LISTED].insert(0, APP_NAME)
        if "command" in (server := table.get(_SERVERS, {}).get(APP_NAME, {})):
            for key in _OWN_KEYS:
                _put(server, key, own.get(key))
    # No header can add to what is written inline.
    if "language" in tables[0]:
        while new_languages:
            tables[0]["language"].append(_inline(new_languages.pop(0)))
    if not has_server and isinstance(inline := tables[0].get(_SERVERS), InlineTable):
        inline[APP_NAME], has_server = _inline(own), True
    comment, server_table, *language_tables = _tables(config)
    more = "" if has_server else comment + server_table
    more += "".join(table for table in language_tables if _read(table)["language"][0] in new_languages)
    merged = appended("".join(map(tomlkit.dumps, tables)), more)
    if _read(merged)[_SERVERS][APP_NAME].get("command") != own["command"]:
        raise ValueError(f"its [{_SERVERS}.{APP_NAME}] has no command")
    return merged


def remove(text: str, config: str, before: str) -> str:
    if APP_NAME in _read(before).get(_SERVERS, {}):
        return text
    _read(text)
    lists, old_lists, kept = _lists(_read(config)), _lists(_read(before)), list[str]()
    tables = list(_tables(text))
    for source, following in zip(tables, [*tables[1:], ""], strict=True):
        table = tomlkit.parse(source)
        is_own = bool(APP_NAME in table.get(_SERVERS, {}) and re.match(r"\s*\[[^]]*\.", source))
        for language in _languages(table):
            name = language.get("name")
            if name in lists and language.get(_LISTED) == lists[name] and old_lists.get(name) is None:
                del language[_LISTED]
                is_alone = len(language) == 1 and not following.lstrip().startswith(("[language.", "[[language."))
                is_own = bool(kept) and is_alone and name not in old_lists
            for entry in list(filter(_is_own, language.get(_LISTED, ()))):
                language[_LISTED].remove(entry)
        if is_own:  # the comments at its end are about the next table
            kept += re.findall(r"(?m)^[ \t]*#.*\n", source) or [""]
        else:
            table.get(_SERVERS, {}).pop(APP_NAME, None)
            kept.append(tomlkit.dumps(table))
    own_comments = re.findall(r"(?m)^#.*\n", config)
    result = "".join(line for line in "".join(kept).splitlines(True) if line not in own_comments)
    _read(result)
    return result


def _read(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.encode().decode())
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"it is not valid TOML: {error}") from None


def _tables(text: str) -> Iterator[str]:
    """Yields the text before the first header, and then each header with what follows it."""
    start = 0
    for header in re.finditer(r"(?m)^[ \t]*\[", text):
        with suppress(tomllib.TOMLDecodeError):  # the bracket is inside a string or an array
            tomllib.loads(text[start : header.start()])
            yield text[start : header.start()]
            start = header.start()
    yield text[start:]


def _languages(table: Any) -> list[Any]:
    """Returns the entries of `language`. Under a header such as [language.indent] there are none."""
    return list(entries) if isinstance(entries := table.get("language"), list) else []


def _lists(data: dict[str, Any]) -> dict[str, Any]:
    """Returns each language's servers, or None for one that has Helix's own."""
    entries = data.get("language", [])
    if not isinstance(data.get(_SERVERS, {}), dict) or not (
        isinstance(entries, list)
        and all(isinstance(each, dict) and isinstance(each.get(_LISTED, []), list) for each in entries)
    ):
        raise ValueError(f"Helix expects [[language]] tables, each with a list of {_LISTED}")
    return {str(each.get("name")): each.get(_LISTED) for each in entries}


def _is_own(entry: Any) -> bool:
    return bool((entry.get("name") if isinstance(entry, dict) else entry) == APP_NAME)


def _put(table: Any, key: str, value: Any) -> None:
    if value is None:
        table.pop(key, None)
    elif table.get(key) != value:
        table[key] = _inline(value)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table
