"""Places where even the stand-in model is sure."""

BOX = """class Box:
    def __init__(self, width, height, depth):
        self.width = width
        self.height = height
"""
BOX_PREFIX = BOX + "        self."
BOX_SUFFIX = "\n\n    def volume(self):\n        return self.width * self.height * self.depth\n"
BOX_ANSWER = "depth = depth"


def table(name, rows):
    """Code that repeats itself. A new `name` makes a prompt that no cache has seen."""
    return "".join(f"{name}.append(load_record(database, index={row}, strict=True))\n" for row in range(rows))
