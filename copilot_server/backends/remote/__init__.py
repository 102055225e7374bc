"""Computing on vLLM, SGLang or llama-server replicas. docs/remote.md says what each is sent, and why."""
