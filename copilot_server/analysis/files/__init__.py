"""Decides which files may be sent, indexed, remembered or offered, for the adapter and the commands alike.

Start at `policy`, the way in:

    never sent      `secrets`, the product's `own_files`, and what the `patterns` of .copilotignore or an option name
    only if asked   what `gitignore` leaves out, for which it asks `git` under the `git_settings`
    the project     `roots` finds it, `walk` lists its files, and `source` reads one

The server sees no ignore file. It applies `secrets` to every client's request, in `screening`.
"""
