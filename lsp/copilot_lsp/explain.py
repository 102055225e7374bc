"""The answer to "why does nothing, or only this, show here?", in one line."""

from copilot_lsp.client import Answer

_MAX_QUOTE_CHARS = 60


def describe(answer: Answer) -> str:
    reasons, shown = "; ".join(answer.reasons), answer.choices[0].text if answer.choices else ""
    wrote = f" (the model wrote {quoted(answer.untrimmed)})" if answer.untrimmed.strip() else ""
    if shown:
        if answer.untrimmed.startswith(shown):  # two quotes of a long suggestion would show the same start
            rest = answer.untrimmed.removeprefix(shown)
            wrote = f" (the model went on with {quoted(rest)})" if rest.strip() else ""
        return f"suggests {quoted(shown)}" + (f": {reasons}{wrote}" if reasons else ", all that the model wrote")
    return f"nothing here: {reasons or ('all of it was trimmed' if wrote else 'the model wrote nothing')}{wrote}"


def quoted(text: str) -> str:
    line = " ⏎ ".join(part.strip() for part in text.strip().splitlines())
    line = "".join(character if character.isprintable() else " " for character in line).strip()
    return f"`{line[:_MAX_QUOTE_CHARS]}{'…' if len(line) > _MAX_QUOTE_CHARS else ''}`"
