"""What the playground's tests read from its page."""

PATIENCE_MS = 60_000


def ghost(page):
    """The line that holds ghost text."""
    return page.locator(".view-lines .view-line").filter(has=page.locator(".ghost-text-decoration"))


def document(page):
    return page.evaluate("monaco.editor.getEditors()[0].getValue()")
