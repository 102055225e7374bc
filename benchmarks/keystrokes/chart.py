"""Draws percentages as an SVG that reads on a light or a dark page."""

from html import escape

_WIDTH, _LABELS, _ROW, _TOP = 760, 120, 34, 58


def draw(title: str, subtitle: str, shares: dict[str, float]) -> str:
    height = _TOP + _ROW * len(shares) + 12
    scale = (_WIDTH - _LABELS - 90) / max(shares.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">',
        f'<title>{escape(title)}</title><rect width="100%" height="100%" rx="8" fill="#f6f8fa"/>',
        f'<text x="16" y="26" font-size="16" font-weight="600">{escape(title)}</text>',
        f'<text x="16" y="45" font-size="12" fill="#59636e">{escape(subtitle)}</text>',
    ]
    for row, (name, value) in enumerate(shares.items()):
        top, length = _TOP + row * _ROW, value * scale
        colour = "#8c959f" if name in ("llama-server", "ceiling") else "#1a7f37"
        parts += [
            f'<text x="{_LABELS - 10}" y="{top + 18}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{top + 2}" width="{length:.1f}" height="22" rx="2" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 8:.1f}" y="{top + 18}" font-weight="600">{value:.1f}%</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
