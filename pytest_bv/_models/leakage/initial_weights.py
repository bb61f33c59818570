"""The check for weights that every fit copies from the caller's model, and then trains further."""

from ..leakage_errors import create_initial_weights_error
from .observation import FitObservation
from .refits import Refitter
from .snapshots import ValueSnapshot


def reject_initial_weights(first: FitObservation, refitter: Refitter) -> None:
    """Raise `BVError` if the ``first`` fit started from weights of the caller's model."""
    if first.learner.pretrained or not any(value.is_informative for value in first.before):
        return
    weights = [
        value
        for value in first.before.find_altered_values(first.after)
        if value.is_informative and not first.is_shared(value)
    ]
    weights += _find_weights_of_copied_models(first)
    # A constructor that runs for each copy draws new weights, which the caller's model lacks.
    digests = {value.digest for value in weights}
    state = first.original_after
    originals = [value for value in state if value.is_informative and value.digest in digests]
    if originals and refitter.is_input_of_fit(first, state, originals):
        holder = weights[0].describe(weights[0].get_owners())
        raise create_initial_weights_error(first.learner.name, holder)


def _find_weights_of_copied_models(first: FitObservation) -> list[ValueSnapshot]:
    """Return the weights of each model of which the ``first`` fit may have trained its own copy."""
    copied_weights: list[ValueSnapshot] = []
    for source in first.before:
        architecture = first.before.get_architecture(source)
        weights = first.before.get_numeric_descendants(source)
        if not architecture or not all(map(first.after.has_equal, weights)):
            continue
        copy_digests = {
            part.digest
            for value in first.fitted_state
            if not first.before.contains(value.value)
            if first.fitted_state.get_architecture(value) == architecture
            for part in first.fitted_state.get_numeric_descendants(value)
        }
        # What a copy has left unchanged is a setting, or is frozen.
        copied_weights += [
            part
            for part in (weights if copy_digests else ())
            if part.is_informative and not part.is_float and part.digest not in copy_digests
        ]
    return copied_weights
