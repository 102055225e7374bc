"""Turns a fuzzer's bytes into choices, so that atheris and a seeded test can drive the same checks."""

AWKWARD = (*"\n\n\r\t \"'`<>|[]#/.:-+%\\\0\f\x85\u2028\ufeffé語😀", "\r\n", "\n\n", "a", "x = ", "a.py")
_FIRST_TAG = 0x3400  # a block of letters that no other piece uses


class Draw:
    """After the last byte, every choice is the first."""

    def __init__(self, data):
        self._bytes = iter(data)
        self.tags = []

    def below(self, limit):
        value = next(self._bytes, 0)
        return (value if limit <= 256 else value << 8 | next(self._bytes, 0)) % limit

    def one_of(self, options):
        return options[self.below(len(options))]

    def some(self, make, most):
        return [make() for _ in range(self.below(most + 1))]

    def text(self, pieces=(), most=12, without=()):
        """Made of `pieces`, awkward characters, any ASCII, and tags. Nothing in `without` occurs in it."""
        text = "".join(self.some(lambda: self._piece(pieces or AWKWARD), most))
        while found := next((each for each in without if each in text), None):
            text = text.replace(found, "")
        return text

    def _piece(self, pieces):
        kind = self.below(8)
        if kind < 4:
            return self.one_of(pieces)
        if kind < 6:
            return self.one_of(AWKWARD)
        return self.tag() if kind == 6 else chr(self.below(128))

    def tag(self):
        """A letter that is drawn only once, so that a check can tell where it went."""
        self.tags.append(chr(_FIRST_TAG + len(self.tags)))
        return self.tags[-1]


def same(found, wanted, given):
    assert found == wanted, f"\ngiven  {given!r}\nfound  {found!r}\nwanted {wanted!r}"
