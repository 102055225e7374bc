" Point github/copilot.vim at copilot-server. Put this in your vimrc, before the plug-in loads.
let g:copilot_settings = {
      \ 'internal': {'completionsUrl': 'http://127.0.0.1:5000'},
      \ 'completionsDelay': 0,
      \ }
