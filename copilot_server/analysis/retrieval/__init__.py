"""This package chooses text from the rest of a project, among the files that `analysis.files` allows.

Start at `project`, the way in:

    the index          `index` holds each file's `outline`, and its chunks in `bm25`
    the cursor         `cursor` reads the text around it, and `relations` ties its `imports` and types to other files
    the choice         `ranking` scores definitions, `passages` stretches of code, and `siblings` a class or test
    the result         `gather` makes the snippets from those
    the libraries      `libraries` finds what is used, `library_outline` reads it, and `likely_members` ranks that
    the check          `unknown_names` cuts a suggestion where `modules` and their `members` lack a name that it uses
"""
