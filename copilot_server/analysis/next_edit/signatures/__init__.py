"""A change of a function's parameters is carried to its body, its overrides and its calls."""
