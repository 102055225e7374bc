"""Why a suggestion differs from what the model wrote."""

from enum import Enum


class Reason(Enum):
    COPIES_BELOW = "repeats the lines below"
    COPIES_REST = "repeats the rest of the line"
    COPIES_PREFIX = "repeats the text before the cursor"
    LOOP = "repeats itself"
    CLOSER = "closer that the file already has"
    PAST_LINE = "past the end of the line"
    PAST_STATEMENT = "past the end of the statement"
    PAST_BLOCK = "past the end of the block"
    NEXT_DEFINITION = "a further definition"
    SENTINEL = "sentinel"
    FENCE = "Markdown fence"
    CHATTER = "text that is not part of the file"
    BLANK_LINES = "blank lines"
    LEADING_SPACE = "leading space"
    WHITESPACE = "whitespace"
    INDENTATION = "indentation converted"
    CLOSERS_ADDED = "closers added"
    LEFT_OPEN = "bracket or string left open"
    TOO_LONG = "too long"
    TOKEN_LIMIT = "cut off by the token limit"
    UNSURE = "unfinished where the model grew unsure"
