"""ExLlamaV2 and ExLlamaV3 behind one driver. Only `installation` may be imported without torch."""
