"""The one thread that owns the device, and the text that its tokens make."""
