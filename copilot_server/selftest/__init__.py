"""The one backend contract, run by `copilot-server doctor --selftest` and by the test suite."""
