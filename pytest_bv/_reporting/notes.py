"""The wording of the notes on a result."""

from collections.abc import Hashable, Iterable, Mapping

from .labels import format_subset_list

IDENTICAL_PREDICTIONS = "Every fit gave the same predictions."
EARLY_PASS_CAUSE = (
    "max_total was the only guard, and it passed early. For bias and variance, pass fits=22."
)
VARIANCE_CAPPED = (
    "The estimated variance exceeds the total, so it is capped there and the bias is imprecise."
)


def format_empty_subsets(per: str, row_counts: Mapping[Hashable, int]) -> str:
    """Return the note for classes or slices that have no measured row of positive weight.

    ``per`` is "class" or "slice", and ``row_counts`` has an entry for each such label.
    """
    return f"Not measured: {format_subset_list(per, row_counts)}."


def format_undefined_loss(loss_name: str, per: str, row_counts: Mapping[Hashable, int]) -> str:
    """Return the note for the classes or slices in ``row_counts``, on which a loss is undefined."""
    subsets = format_subset_list(per, row_counts)
    return f"The loss {loss_name!r} is undefined on the labels of {subsets}."


def format_row_order_cause(parameter: str) -> str:
    """Return why the model that was passed as ``parameter`` has a total only, and the remedy."""
    return (
        f"{parameter} reads the order of its rows, as a forecaster does, so it is trained on the "
        "unbroken series and not on resampled blocks. To measure its bias and variance, compute "
        "its lags as columns of X, and pass a model that predicts each row from its own columns."
    )


def format_total_only(cause: str) -> str:
    """Return the note for a run that has no bias or variance because of ``cause``."""
    return f"Only the total is measured: {cause}"


def format_half_sample_failure(reason: str) -> str:
    """Return the note for a model whose fits on fewer rows failed with ``reason``."""
    return (
        f"The model can't be fitted on half the rows ({reason}), so those fits can't be used to "
        "detect rare outlier fits."
    )


def format_auxiliary_warnings(category_names: Iterable[str]) -> str:
    """Return the note that lists the categories of the warnings from auxiliary fits."""
    return f"Extra fits on fewer rows warned: {', '.join(sorted(category_names))}."
