"""A small fill-in-the-middle model for tests and benchmarks. README.md says what it is."""
