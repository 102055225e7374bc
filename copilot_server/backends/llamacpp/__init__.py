"""llama.cpp through its C API: any CPU, and GPUs where the build has them."""
