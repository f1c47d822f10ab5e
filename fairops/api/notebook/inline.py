"""Shows a whole page inside a notebook's cell."""

import re
from html import escape

_TALLEST = 900  # pixels; a longer page scrolls inside its frame
# This runs in the notebook. Where a notebook allows no scripts, the frame keeps its first height.
_FIT_TO_PAGE = (
    "const height = this.contentDocument.documentElement.offsetHeight; "
    f"if (height) this.style.height = Math.min(height + 2, {_TALLEST}) + 'px'"
)


def embed_page(page: str, title: str) -> str:
    """Return a page in a frame of its own, so that neither its styles nor the notebook's reach the other.

    No script in the page can run.
    """
    # A link to a part of the page would otherwise start from the notebook's address, and load the notebook.
    page = re.sub(r"<head[^>]*>", r'\g<0><base href="about:srcdoc">', page, count=1)
    return (
        f'<iframe title="{escape(title)}" sandbox="allow-same-origin" onload="{_FIT_TO_PAGE}" '
        'style="width: 100%; height: 600px; border: 1px solid #c9d0d7; background: #fff; resize: vertical" '
        f'srcdoc="{escape(page)}"></iframe>'
    )
