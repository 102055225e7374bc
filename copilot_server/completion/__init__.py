"""Turns a request into a suggestion, by one pipeline for every route."""
