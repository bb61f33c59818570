"""The generated Markdown files in benchmarks/results, which hold each benchmark's full tables."""

import contextlib
import io
import re
import sys
from pathlib import Path

RESULTS_DIRECTORY = Path(__file__).parent / "results"


class _EchoingBuffer(io.StringIO):
    """A text buffer that also writes to ``stream``, so that a long run still shows its progress."""

    def __init__(self, stream):
        super().__init__()
        self._stream = stream

    def write(self, text):
        self._stream.write(text)
        self._stream.flush()
        return super().write(text)


def capture_output(function, *arguments):
    """Call ``function(*arguments)``, and return the text that it prints."""
    with contextlib.redirect_stdout(_EchoingBuffer(sys.stdout)) as buffer:
        function(*arguments)
    return buffer.getvalue()


def save_section(benchmark_name, part_name, provenance, output):
    """Write ``output`` as the section ``part_name`` of results/``benchmark_name``.md.

    ``provenance`` is a sentence with the command and the environment. The file's other sections
    are kept, so that the parts of a benchmark can be run separately.
    """
    path = RESULTS_DIRECTORY / f"{benchmark_name}.md"
    previous_text = path.read_text(encoding="utf-8") if path.exists() else ""
    _, *names_and_bodies = re.split(r"^## (.*)\n", previous_text, flags=re.MULTILINE)
    sections = dict(zip(names_and_bodies[::2], names_and_bodies[1::2], strict=True))
    sections[part_name] = f"{provenance}\n\n{output}"

    paragraphs = [
        f"# {benchmark_name}",
        f"`python -m benchmarks.{benchmark_name} --save` writes this file. "
        "[Benchmarks](../../docs/benchmarks.md) summarizes it.",
    ]
    for name, body in sections.items():
        paragraphs += [f"## {name}", body.strip()]
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    path.write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
