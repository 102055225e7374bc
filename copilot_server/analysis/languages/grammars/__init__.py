"""What the rules know about each language's syntax tree. `base.Grammar` lists the columns, and the rest fill them."""
