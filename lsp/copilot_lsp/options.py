"""What the user can set in the editor."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.alias_generators import to_camel

from copilot_server.analysis.files.patterns import is_pattern, widened
from copilot_server.analysis.files.policy import with_full_path

SECTION = "copilotServer"


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, alias_generator=to_camel)

    enabled: bool = True
    languages: dict[str, bool] = {}  # by language id; "*" stands for all the others
    ignore: list[str] = []
    project_context: bool = True
    replace_closers: bool = False  # the editor can apply an item whose range goes past the cursor
    next_edit: bool = True
    unsure_rest: bool = True
    max_tokens: Annotated[int, Field(ge=1, le=4096)] = 128
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None  # None leaves it to the server

    @field_validator("languages", mode="before")
    @classmethod
    def _allow_an_empty_lua_table(cls, value: object) -> object:
        return {} if value == [] else value

    @field_validator("ignore", mode="before")
    @classmethod
    def _allow_one_pattern(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("ignore")
    @classmethod
    def _check_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            if not is_pattern(with_full_path(pattern)):
                raise ValueError(f"{pattern} is no valid pattern")
        return patterns

    def allows(self, language: str) -> bool:
        return self.languages.get(language, self.languages.get("*", True))

    def updated(self, given: object) -> tuple[Self, list[str]]:
        """Returns these options with the given ones applied, and a line about each that could not be.

        They may come bare or under `SECTION`, and null restores a default. Each is judged alone, so that a slip in
        one cannot switch off the ignore list.
        """
        if isinstance(given, dict):
            given = given.get(SECTION, given)
        if not isinstance(given, dict):
            return self, ["the options must be a table of names and values"] if given else []
        options, problems = self, []
        for name, value in given.items():
            values = options.model_dump(by_alias=True) | {name: value}
            try:
                options = self.model_validate({key: each for key, each in values.items() if each is not None})
            except ValidationError as error:
                fault = error.errors()[0]
                reason = "no such option" if fault["type"] == "extra_forbidden" else fault["msg"]
                problems.append(f"option {name}: {reason}")
                if name == "ignore":
                    patterns = _usable(value if isinstance(value, list) else [value])
                    options = options.model_copy(update={name: patterns or options.ignore})
        return options, problems


def _usable(patterns: list[object]) -> list[str]:
    """Returns the patterns, with a wider one in place of each that is malformed."""
    texts = (each for each in patterns if isinstance(each, str))
    return list(filter(None, (each if is_pattern(full := with_full_path(each)) else widened(full) for each in texts)))


def mentions_options(settings: object) -> bool:
    """Returns whether any of the settings are ours. Some editors send every language server those of all."""
    names = {SECTION, *map(to_camel, Options.model_fields)}
    return isinstance(settings, dict) and not names.isdisjoint(settings)
