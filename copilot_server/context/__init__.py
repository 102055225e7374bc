"""Which files may be shown to the model."""
