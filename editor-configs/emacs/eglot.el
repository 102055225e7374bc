;; copilot-server: suggestions through Eglot in Emacs 30 or later. TAB accepts the one that shows.
;; Eglot runs one server for a buffer, so M-x copilot-server starts this one in place of the language's own.
(defvar copilot-server-command '("copilot-lsp"))
(defvar eglot-server-programs)
(defun copilot-server ()
  "Get suggestions in this project's buffers of this major mode."
  (interactive)
  (require 'eglot)
  (let ((eglot-server-programs (list (cons major-mode copilot-server-command))))
    (call-interactively #'eglot)))
(defun copilot-server-preview ()
  "Show copilot-server's completion as ghost text."
  (when (and (eglot-managed-p)
             (seq-contains-p (eglot-server-capable :executeCommandProvider :commands) "copilot-server.status"))
    (setq-local completion-preview-minimum-symbol-length nil)
    (completion-preview-mode)))
(add-hook 'eglot-managed-mode-hook #'copilot-server-preview)
