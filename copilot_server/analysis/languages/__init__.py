"""What is known about programming languages. `table` has a row for each; `lexer` and `parser` read code by it."""
