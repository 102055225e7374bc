"""The user's own installation: finding, verifying and calling their server, and their editors' configs."""
