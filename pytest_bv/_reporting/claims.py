"""The wording of the claims that `Comparison` and `Curve` assert, and of their failures.

A claim is a clause, such as "the candidate's variance is lower", that a failure message embeds.
"""

from typing import Literal

from .text import encode_for_terminal


def describe_lower_claim(term: str) -> str:
    """Return the claim that the candidate's ``term`` is lower than the incumbent's."""
    return f"the candidate's {term} is lower"


def describe_no_worse_claim(term: str, rel: float) -> str:
    """Return the claim that the candidate's ``term`` is at most ``1 + rel`` times the other's."""
    return f"the candidate's {term} is at most {100 * rel:g}% over the incumbent's"


def describe_trend_claim(
    term: str, trend: Literal["rises", "falls"], parameter: str, first_label: str, last_label: str
) -> str:
    """Return the claim that ``term`` follows ``trend`` over the range of ``parameter``."""
    return encode_for_terminal(
        f"{term} {trend} as {parameter} goes from {first_label} to {last_label}"
    )


def describe_near_best_claim(parameter: str, label: str, best_label: str, rel: float) -> str:
    """Return the claim that the total at ``label`` is within ``rel`` of that at ``best_label``."""
    return encode_for_terminal(
        f"the total at {parameter}={label} is within {100 * rel:g}% of the least, at {best_label}"
    )


def format_false_claim(claim: str, table: str) -> str:
    """Return the failure message for a rejected ``claim``, followed by the result's ``table``."""
    return f"it is false that {claim}\n\n{table}"


def format_trend_reversal(claim: str, step_labels: tuple[str, str], table: str) -> str:
    """Return the failure message for a trend ``claim`` that reverses between two curve values."""
    step = encode_for_terminal(" and ".join(step_labels))
    return format_false_claim(f"{claim}: it goes the other way between {step}", table)


def format_unresolved_claim(
    claim: str, table: str, required_fit_count: int | None, *, is_limited_by_rows: bool
) -> str:
    """Return the failure message for a ``claim`` whose confidence interval includes zero.

    ``required_fit_count`` is None if no practical number of fits would resolve the claim.
    ``is_limited_by_rows`` means that test-set sampling is the largest source of error, so the
    remedy is more rows and not more fits.
    """
    if is_limited_by_rows:
        advice = "more measured rows might"
    elif required_fit_count is None:
        advice = "the difference is too small for any practical number of fits"
    else:
        advice = f"more fits might settle it: about fits={required_fit_count}"
    return f"the fits can't show that {claim}; {advice}\n\n{table}"
