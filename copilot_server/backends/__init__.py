"""Turns token ids into further token ids and their log-probabilities."""
