;; copilot-server: ghost text in lsp-mode 10 or later, beside each language's own server. C-<return> or TAB accepts.
(defvar copilot-server-command '("copilot-lsp"))
(with-eval-after-load 'lsp-mode
  (lsp-register-client
   (make-lsp-client :server-id 'copilot-server
                    :new-connection (lsp-stdio-connection copilot-server-command)
                    :activation-fn (lambda (&rest _) t)
                    :add-on? t)))
(with-eval-after-load 'lsp-inline-completion
  (lsp-inline-completion--define-key lsp-inline-completion-active-map (kbd "TAB") #'lsp-inline-completion-accept t))
(setq lsp-inline-completion-idle-delay 0.1)
