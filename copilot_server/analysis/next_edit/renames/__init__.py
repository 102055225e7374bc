"""A renamed name is carried to its other uses."""
