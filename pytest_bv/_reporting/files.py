"""Writing of report files."""

import json
from pathlib import Path

from .records import RunRecord

#: The value of the JSON report's "format" key.
_JSON_FORMAT_VERSION = 1


def write_report(path: Path, run: RunRecord) -> None:
    """Write ``run`` to ``path``: as JSON for ".json", Markdown for ".md", and otherwise HTML.

    Missing parent directories are created.
    """
    suffix = path.suffix.lower()
    if suffix == ".json":
        document = {"format": _JSON_FORMAT_VERSION, **run}
        content = json.dumps(document, indent=1, allow_nan=False) + "\n"
    elif suffix == ".md":
        from . import markdown

        content = markdown.render_report(run)
    else:
        # This imports Jinja2 and matplotlib, which are optional dependencies.
        from . import html

        content = html.render_report(run)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8", errors="backslashreplace")
