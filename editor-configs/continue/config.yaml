# Point Continue at copilot-server. Read from Continue's source, not run against it.
name: copilot-server
version: 1.0.0
schema: v1
models:
  - name: copilot-server
    # This provider sends the suffix apart, and this model name makes Continue label other files.
    # Neither has to match the model that the server has loaded.
    provider: mistral
    model: codestral
    apiBase: http://127.0.0.1:5000/v1/
    apiKey: unused # with an empty one, Continue sends nothing
    roles: [autocomplete]
    defaultCompletionOptions:
      temperature: 0 # the server reuses only greedy suggestions
    autocompleteOptions:
      debounceDelay: 50
      modelTimeout: 5000 # after the default 150 ms, Continue keeps only one line
