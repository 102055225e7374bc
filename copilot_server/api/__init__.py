"""The HTTP server. Each dialect only translates to and from the pipeline's types."""
