"""The lines on the fit cache in the terminal summary."""

from collections.abc import Iterable

#: The most reasons for not caching fits that the summary lists.
_MAX_SKIP_REASONS = 3


def format_cache_lines(
    computed_count: int, reused_count: int, skip_reasons: Iterable[str]
) -> list[str]:
    """Return a line with the fit counts, and one for each of the first few distinct reasons."""
    listed_reasons = sorted(set(skip_reasons))[:_MAX_SKIP_REASONS]
    return [
        f"Fits: {computed_count:,} made, {reused_count:,} reused.",
        *(f"Some fits aren't cached, because {reason}." for reason in listed_reasons),
    ]
