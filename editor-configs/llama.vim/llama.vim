" Point ggml-org/llama.vim at copilot-server. Put this in your vimrc, before the plug-in loads.
" Run against the real plug-in (a1c8e6e) in Neovim 0.12.
let g:llama_config = {
      \ 'endpoint_fim': 'http://127.0.0.1:5000/infill',
      \ 'show_info': 0,
      \ }
