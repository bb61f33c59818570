"""The wording of the notes that say why a variance is poorly known."""

from .._statistics.kappa import KappaCaveat
from .._statistics.origins import PredictionOrigin

_CONSEQUENCE = "so the variance shown may be too high"
_KAPPA_NOTE_TEMPLATES = {
    "half_sample_failure": f"The model can't be fitted on half the rows ({{failure}}), {_CONSEQUENCE}.",
    "too_few_fits": (
        f"There were too few fits to correct for shared training rows, {_CONSEQUENCE}. Raise fits "
        "or max_fits."
    ),
    "no_disagreement": f"Too few fits disagreed to correct for shared training rows, {_CONSEQUENCE}.",
    "swap_failure": (
        "A fit that refines the variance failed ({failure}), so its interval is wider, and more "
        "fits will not remove that part."
    ),
}

_NOTES_BY_ORIGIN = {
    "cross_validation": (
        "Cross-validation fits share most of their rows, so the variance is only known to be 1 to "
        "5 times their spread, and is shown as 5 times. decompose measures it."
    ),
    "seeds": (
        "These fits share one training set, so the variance shown is only a lower bound, and the "
        "bias an upper one. decompose measures them."
    ),
}


def format_kappa_note(caveat: KappaCaveat) -> str:
    """Return the note that explains ``caveat`` on the overlap correction κ."""
    return _KAPPA_NOTE_TEMPLATES[caveat.reason].format(failure=caveat.failure)


def format_origin_note(origin: PredictionOrigin) -> str | None:
    """Return the note on the variance that ``origin`` hides, or None if it hides none."""
    return _NOTES_BY_ORIGIN.get(origin.name)
