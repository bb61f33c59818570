"""The wording of messages about a whole run: baseline updates, pruning, reports and failures."""

from collections.abc import Iterable
from pathlib import Path

from .text import TerminalLine

NOTHING_RECORDED = "No baseline was recorded: no test with bv_baseline passed."
DISCARDED_RECORDING = "not recorded, since the test did not pass"
RUN_INCOMPLETE = "The run stopped early, so some guards may not have run."
RUN_FAILED_ELSEWHERE = "The run failed, for a reason other than these tests."


def render_messages(messages: Iterable[str], errors: Iterable[str]) -> list[TerminalLine]:
    """Return a terminal line for each of ``messages``, then an alert for each distinct error."""
    lines = [TerminalLine(message) for message in messages]
    lines += [TerminalLine(f"error: {error}", True) for error in dict.fromkeys(errors)]
    return lines


def format_recorded_baselines(
    entry_count: int, path: Path, root: Path, *, is_modified: bool
) -> str:
    """Return the message that ``entry_count`` entries were recorded in the baseline file ``path``.

    ``is_modified`` is false if the file already had the same content.
    """
    noun = "baseline" if entry_count == 1 else "baselines"
    message = f"Recorded {entry_count} {noun} in {_shorten_path(path, root)}"
    return message if is_modified else f"{message} (unchanged)"


def format_pruned_baseline(entry_label: str, path: Path, root: Path) -> str:
    """Return the message that ``entry_label`` was removed from the baseline file ``path``."""
    return f"Pruned {entry_label} from {_shorten_path(path, root)}"


def format_kept_baseline(obsolete_test: tuple[str, str], rename_candidate: tuple[str, str]) -> str:
    """Return why the entry of ``obsolete_test`` was kept. A test is a module and a test key."""
    return (
        f"Kept the baseline of {'::'.join(obsolete_test)}, since {'::'.join(rename_candidate)} "
        "has none and may be the same test."
    )


def format_nothing_pruned(*, is_run_complete: bool) -> str:
    """Return the message that ``--bv-prune`` removed nothing, and why if the run is incomplete."""
    if is_run_complete:
        return "No baseline was pruned."
    return "No baseline was pruned: the run was interrupted or had a collection error."


def format_missing_module(module: str, root: Path) -> str:
    """Return the error that an xdist worker's test ``module`` is absent from the rootdir."""
    return f"A worker ran {module}, which is not under {root}."


def format_written_report(path: Path, root: Path) -> str:
    """Return the message that the report file ``path`` was written."""
    return f"Wrote {_shorten_path(path, root)}"


def format_write_error(path: Path, error: OSError) -> str:
    """Return the message that writing the report file ``path`` failed with ``error``."""
    return f"{path} can't be written: {error.strerror}."


def format_collection_error(cause: str) -> str:
    """Return the failure message of a collector that failed with the one-line ``cause``."""
    return f"Its tests could not be collected: {cause}"


def format_foreign_error(error_type: str, *, is_model_error: bool) -> str:
    """Return the failure message of a test whose code or model raised ``error_type``."""
    subject = "The model" if is_model_error else "The test"
    return f"{subject} raised {error_type}. pytest's output has the traceback."


def _shorten_path(path: Path, root: Path) -> Path:
    """Return ``path`` relative to the rootdir ``root`` if it is inside it, or else unchanged."""
    return path.relative_to(root) if path.is_relative_to(root) else path
