"""Next edits from a model that was tuned to rewrite the lines around the cursor.

request        `EditRequest`, which `provider` answers
the prompt     `layouts` has a row for each kind of model, and `prompt` fills one in
a client's     `ready_prompt` recognises a prompt that an editor has built itself, which goes through untouched
the answer     `rewrite` stops the model where it rejoins the old text, and makes one small edit or none
"""
