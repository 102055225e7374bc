"""Turns a model's name into its files on disk and one typed description."""
