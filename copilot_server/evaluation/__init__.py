"""Hides parts of real code, asks the pipeline for them, and scores what comes back."""
