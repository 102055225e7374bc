"""Chooses text from the rest of a project, and keeps ignored and secret files out of it."""
