"""Next edits that add, move and remove imports."""
