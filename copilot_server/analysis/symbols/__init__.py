"""What the names in a source file mean: its imports, definitions, scopes, members and receivers."""
