"""The typist by whom "keys saved" is measured, here and in the benchmarks."""

MIN_ACCEPTED_CHARACTERS = 3


def first_line(suggestion: str) -> str:
    return suggestion.partition("\n")[0].rstrip()


def characters_entered(suggestion: str, rest: str) -> int:
    """Returns how many characters the next key enters.

    It takes the suggestion's first line if all of that starts `rest`, or else types one.
    """
    line = first_line(suggestion)
    return len(line) if len(line) >= MIN_ACCEPTED_CHARACTERS and rest.startswith(line) else 1
