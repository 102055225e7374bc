"""Runs Llama and Qwen2 on a CPU, as an ONNX Runtime graph that is prepared once from the model's GGUF file."""

import os

# ONNX Runtime reports to its maker unless this is set when it is imported. Only this package imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
