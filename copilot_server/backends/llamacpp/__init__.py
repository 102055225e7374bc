"""Runs llama.cpp through its C API, on any CPU and on the GPUs that the build knows."""
