"""A body for each route, with every text field that it has."""

PREFIX, SUFFIX, OTHER = "def add(a, b):\n    return ", "\n", "x = 1\n"
SHORT = {"model": "any", "max_tokens": 12, "stop": ["END"]}
FILES = [{"path": "b.py", "text": OTHER}]
EXCERPTS = [{"filepath": "b.py", "body": OTHER}]
FILE = {"path": "a.py", "language": "python", "session": "s", "files": FILES}
EDITOR = {"suffix": SUFFIX, **FILE}
COPILOT = {"prompt": PREFIX, "suffix": SUFFIX, "nwo": "a/b", "stream": False, **SHORT}
LLAMA = {"response_fields": ["content"], **SHORT}
SEGMENTS = {
    "prefix": PREFIX,
    "suffix": SUFFIX,
    "filepath": "a.py",
    "git_url": "git@box:a/b.git",
    "declarations": EXCERPTS,
    "relevant_snippets_from_changed_files": EXCERPTS,
    "relevant_snippets_from_recently_opened_files": EXCERPTS,
}
INFILL = {"input_prefix": PREFIX, "input_suffix": SUFFIX, "prompt": ""}
OLLAMA = {"model": "any", "stream": False, "options": {"num_predict": 12, "stop": ["END"]}}
REQUESTS = {
    "openai": ("/v1/completions", {"prompt": PREFIX, "repo": "shop", "user": "u", **EDITOR, **SHORT}),
    "openai raw": ("/v1/completions", {"prompt": [PREFIX], "logprobs": 1, **SHORT, "stop": "END"}),
    "deepseek": ("/beta/completions", {"prompt": PREFIX, "suffix": SUFFIX, **SHORT}),
    "copilot classic": ("/v1/engines/any/completions", {**COPILOT, "extra": {"language": "python"}}),
    "copilot shared": ("/v1/engines/any/completions", {**COPILOT, "extra": {"context": ["Path: a.py"]}}),
    "mistral": ("/v1/fim/completions", {"prompt": PREFIX, "suffix": SUFFIX, **SHORT}),
    "infill": ("/infill", {**INFILL, "input_extra": [{"filename": "b.py", "text": OTHER}], **LLAMA}),
    "llama.cpp": ("/completion", {"prompt": PREFIX, **LLAMA}),
    "ollama": ("/api/generate", {"prompt": PREFIX, "suffix": SUFFIX, **OLLAMA}),
    "tabby": ("/v1/completions", {"language": "python", "segments": SEGMENTS}),
    "playground": ("/playground/suggest", {"prefix": PREFIX, **EDITOR}),
}
CHANGE = {"path": "a.py", "before": "total = 0\n", "after": "count = 0\n", "above": OTHER, "below": OTHER}
EDITS = {"text": "count = 0\nprint(total)\n", "cursor": 5, "history": [CHANGE], **FILE}
HOLE = "\ue000"
# The next-edit prompts that Zed builds.
READY_PROMPTS = {
    "sweep": f"<|file_sep|>{HOLE}\n<|file_sep|>current/a.py\n{HOLE}\n<|file_sep|>updated/a.py\n",
    "zeta 2": f"<[fim-suffix]>{HOLE}\n<[fim-prefix]><<<<<<< CURRENT\n<|user_cursor|>{HOLE}\n=======\n<[fim-middle]>",
    "zeta": f"### Instruction:{HOLE}<|editable_region_start|>{HOLE}<|editable_region_end|>\n### Response:",
}


def each_text_changed(value, change):
    """One copy of `value` for each string in it."""
    if isinstance(value, str):
        yield change(value)
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ([*value[:at], new, *value[at + 1 :]] for new in each_text_changed(inner, change))
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from (value | {name: new} for new in each_text_changed(inner, change))


def places():
    """For each text field of each route: its name, the route, and a body with `HOLE` in that field."""
    edits = {"edits": ("/v1/edits", EDITS), "edit model": ("/v1/edits", EDITS | {"rules": False})}
    for name, (route, body) in (REQUESTS | edits).items():
        for holed in each_text_changed(body, lambda _: HOLE):
            yield f"{name} {_path_to_hole(holed)}", route, holed
    before, after = f"total = 0\n{HOLE}\ntotal", f"count = 0\n{HOLE}\ntotal"
    for name, change in {"renamed": (before, after), "wrapped": (HOLE, f"f({HOLE} {HOLE})")}.items():
        history = [{"before": change[0], "after": change[1]}]
        yield f"edits {name}", "/v1/edits", {"text": change[1], "cursor": 1, "history": history, **FILE}
    for name, prompt in READY_PROMPTS.items():
        yield f"ready prompt {name}", "/v1/completions", {"prompt": prompt, **SHORT}
    closers = {"prompt": f'{HOLE}\nf("', "suffix": f'")\n{HOLE}', "replace": True, "explain": True}
    yield "openai replace", "/v1/completions", closers | FILE | SHORT


def _path_to_hole(value):
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    key, inner = next((key, inner) for key, inner in pairs if ascii(HOLE) in ascii(inner))
    return key if inner == HOLE else f"{key}.{_path_to_hole(inner)}"
