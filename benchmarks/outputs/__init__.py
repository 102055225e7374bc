"""A corpus of a real model's outputs, by which trimming and confidence are judged in seconds with no model."""
