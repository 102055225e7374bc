"""What this computer has: its processors, memory and GPUs, and what llama.cpp can use of them."""
