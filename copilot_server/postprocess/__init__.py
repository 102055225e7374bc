"""Decides when to stop generating and what to keep, by the document that a suggestion leaves. It is pure.

`Postprocessor` is the way in.

    the place      `cursor_context` is the text near the cursor, and `hole` what it calls for
    the output     `reader` makes a `candidate` of it, a line at a time, after `cleanup` and `indentation`
    when to stop   `stop_rules`
    what to keep   `selector` lists the cuts, `seams` among them, and takes the best by `safety`; `render` writes it out
    before code    `rest_of_line` cuts where an `overlap` with the code after the cursor starts
    past closers   `write_through`, and `pairs` for those that the editor typed
    the judges     the lexer, `balance` and `line_patterns` on every line; the parser on an excerpt in doubt
"""

from copilot_server.analysis.languages.parser import count_errors
from copilot_server.analysis.languages.table import language_of
from copilot_server.postprocess.hole import FimHole
from copilot_server.postprocess.pairs import auto_closers, writes_over
from copilot_server.postprocess.postprocessor import Insertion, Postprocessor

__all__ = ["FimHole", "Insertion", "Postprocessor", "auto_closers", "count_errors", "language_of", "writes_over"]
