"""Conversion of a call's ``loss`` argument to the losses that it measures."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from .._data.encoding import Encoder
from .._data.evaluation import build_evaluation_set
from .._data.opaque_targets import OpaqueTargets
from .._data.validation import factorize
from .._errors import BVError, format_suggestion
from .._statistics.evaluation_set import ALL_ROWS, EvaluationSet
from .._statistics.losses import LOSSES_BY_NAME
from .._statistics.losses.base import Loss
from .._statistics.losses.bregman import Tweedie
from .._statistics.losses.metrics import AbsoluteError, AnyLoss, Metric, Pinball, get_exact_loss
from .._statistics.metric_scores import decode_targets
from .._types import Array
from .opaque_metric import OpaqueTargetMetric
from .scorer_metric import ScorerMetric
from .scorers import Scorer, is_same_scorer


@dataclass(frozen=True)
class ScoringAlias:
    """A scikit-learn ``scorer`` that equals the loss ``builtin`` if ``y`` has a single output.

    A built-in loss is a mean over outputs. On several outputs, "accuracy" instead requires all of a
    row's labels to be correct, and scikit-learn defines no Poisson deviance.
    """

    builtin: AnyLoss
    scorer: Scorer

    @property
    def name(self) -> str:
        return self.builtin.name


#: A loss as far as it is known without the data. A `Scorer` needs the labels to become a `Metric`.
ParsedLoss = Loss | Metric | Scorer | ScoringAlias

_BUILTIN_LOSSES: dict[str, AnyLoss] = {**LOSSES_BY_NAME, "absolute_error": AbsoluteError()}
#: The scikit-learn scoring names, without any "neg_" prefix, that equal a built-in loss.
_BUILTIN_NAMES_BY_SCORING_NAME = {
    "mean_squared_error": "squared_error",
    "mean_absolute_error": "absolute_error",
}
#: Those that equal a built-in loss only on a single output.
_BUILTIN_NAMES_BY_ALIAS = {
    "accuracy": "zero_one",
    "log_loss": "log_loss",
    "brier_score": "brier",
    "mean_poisson_deviance": "poisson",
    "mean_gamma_deviance": "gamma",
}
#: The powers at which the Tweedie deviance equals a built-in loss.
_BUILTIN_NAMES_BY_TWEEDIE_POWER = {0.0: "squared_error", 1.0: "poisson", 2.0: "gamma"}
#: Integer labels with at most this many distinct values may be classes.
_MAX_INFERRED_CLASS_COUNT = 20


def parse_loss(loss: Any) -> ParsedLoss:
    """Parse one ``loss``: a name, an object from `pytest_bv.losses`, or a scikit-learn scorer.

    Equivalent spellings give equal results, so "accuracy" equals its scorer.
    """
    if isinstance(loss, str):
        return _parse_loss_name(loss)
    if isinstance(loss, Tweedie) and loss.power in _BUILTIN_NAMES_BY_TWEEDIE_POWER:
        return _BUILTIN_LOSSES[_BUILTIN_NAMES_BY_TWEEDIE_POWER[loss.power]]
    if isinstance(loss, ParsedLoss):
        return loss
    if isinstance(loss, type) or not callable(loss):
        raise BVError(
            "loss must be a name, an object such as losses.Pinball(0.9) or a scikit-learn scorer, "
            f"got {loss!r}."
        )
    is_from_make_scorer = hasattr(loss, "_sign")
    if is_from_make_scorer:
        for scoring_name in get_scorer_names():
            if is_same_scorer(loss, get_scorer(scoring_name)):
                return _parse_loss_name(scoring_name)
    return Scorer.from_callable(loss)


def _parse_loss_name(text: str) -> ParsedLoss:
    """Parse a built-in name, "pinball(q)", "tweedie(p)", or a scoring name with optional "neg_"."""
    if match := re.fullmatch(r"(pinball|tweedie)\((-?\d+\.?\d*)\)", text):
        loss_class = Pinball if match[1] == "pinball" else Tweedie
        return parse_loss(loss_class(float(match[2])))
    if text in _BUILTIN_LOSSES:
        return _BUILTIN_LOSSES[text]
    scoring_names = {name.removeprefix("neg_"): name for name in get_scorer_names()}
    name = text.removeprefix("neg_") if text in scoring_names.values() else text
    if name in _BUILTIN_NAMES_BY_SCORING_NAME:
        return _BUILTIN_LOSSES[_BUILTIN_NAMES_BY_SCORING_NAME[name]]
    if name not in scoring_names:
        raise BVError(_format_unknown_loss_error(text, scoring_names.values()))
    is_regression = name in ("r2", "explained_variance") or name.endswith(
        ("_error", "_error_score", "_deviance")
    )
    scorer = Scorer(
        get_scorer(scoring_names[name]),
        name,
        is_negated=scoring_names[name] != name,
        predict_response="numbers" if is_regression else "labels",
    )
    if name not in _BUILTIN_NAMES_BY_ALIAS:
        return scorer
    # The name keeps its "neg_" prefix, since "log_loss" is that of the built-in loss.
    scorer = replace(scorer, name=scoring_names[name])
    return ScoringAlias(_BUILTIN_LOSSES[_BUILTIN_NAMES_BY_ALIAS[name]], scorer)


def resolve_alias(loss: ParsedLoss, output_count: int) -> Loss | Metric | Scorer:
    """Return what ``loss`` means for a ``y`` with ``output_count`` outputs."""
    if not isinstance(loss, ScoringAlias):
        return loss
    return loss.builtin if output_count == 1 else loss.scorer


def _format_unknown_loss_error(text: str, scoring_names: Iterable[str]) -> str:
    """Return the error message for ``loss=text``, with the spelling that was probably meant."""
    if match := re.search("pinball|quantile|tweedie", text.lower()):
        example = "Tweedie(1.5)" if match[0] == "tweedie" else "Pinball(0.9)"
        return (
            f"loss={text!r} must be written with its parameter, as in '{example.lower()}' or "
            f"pytest_bv.losses.{example}."
        )
    suggestion = format_suggestion(text, [*_BUILTIN_LOSSES, *scoring_names])
    return (
        f"loss must be one of {', '.join(map(repr, _BUILTIN_LOSSES))}, a scikit-learn scoring name "
        f"or an object from pytest_bv.losses, got {text!r}.{suggestion}"
    )


def get_loss_name(loss: Any, known_names: Iterable[str] = (), output_count: int = 1) -> str:
    """Return the name under which results list ``loss``, if ``y`` has ``output_count`` outputs.

    A string in ``known_names`` isn't parsed, so that it can refer to a custom scorer.
    """
    if isinstance(loss, str) and loss in known_names:
        return loss
    return resolve_alias(parse_loss(loss), output_count).name


def parse_loss_list(loss_argument: Any) -> list[ParsedLoss | None]:
    """Parse ``loss_argument``, one loss or a list of them. None stands for the model's default."""
    entries = list(loss_argument) if isinstance(loss_argument, list | tuple) else [loss_argument]
    if not entries:
        raise BVError("loss must have at least one loss, got an empty list.")
    parsed_losses: list[ParsedLoss | None] = []
    for entry in entries:
        # A marker may refer by name to a custom scorer that the call has already listed.
        listed_names = [
            loss.name for loss in parsed_losses if loss and not isinstance(loss, ScoringAlias)
        ]
        if isinstance(entry, str) and entry in listed_names:
            continue
        parsed_losses.append(None if entry is None else parse_loss(entry))
    return parsed_losses


def resolve_losses(
    loss_argument: Any,
    y: Array,
    model_kinds: set[str],
    opaque_targets: OpaqueTargets | None = None,
) -> list[AnyLoss]:
    """Return the distinct losses in ``loss_argument``, with defaults and scorers resolved.

    That depends on the labels ``y``, and on ``model_kinds``: whichever of "classifier" and
    "regressor" the call's models declare themselves to be. If the measured rows have
    ``opaque_targets``, every loss must be a scorer that reads them.
    """
    losses_by_name: dict[str, Loss | Metric | Scorer] = {}
    for parsed_loss in parse_loss_list(loss_argument):
        if opaque_targets is not None and not is_custom_scorer(parsed_loss):
            raise BVError(
                "y must have shape (rows,) or (rows, outputs) and hold numbers or class labels for "
                f"loss={parsed_loss and parsed_loss.name!r}, but its rows are records, nested or "
                "of unequal length. Convert y, or pass a scorer that reads it as the call's loss: "
                "make_scorer(function), where function(y, predictions) is at most 1."
            )
        loss = resolve_alias(
            parsed_loss or _BUILTIN_LOSSES[_choose_default_loss_name(model_kinds, y)],
            output_count=math.prod(y.shape[1:]),
        )
        if losses_by_name.setdefault(loss.name, loss) != loss:
            raise BVError(
                f"loss has two different losses named {loss.name!r}. Give each function its own "
                "name, or each Bregman a name=."
            )
    return [
        _build_scorer_metric(loss, y, model_kinds, opaque_targets)
        if isinstance(loss, Scorer)
        else loss
        for loss in losses_by_name.values()
    ]


def is_custom_scorer(loss: ParsedLoss | None) -> bool:
    """Return whether ``loss`` is a scorer that has no scikit-learn scoring name."""
    return isinstance(loss, Scorer) and loss.predict_response is None


def _build_scorer_metric(
    scorer: Scorer, y: Array, model_kinds: set[str], opaque_targets: OpaqueTargets | None
) -> ScorerMetric:
    """Wrap ``scorer`` as a metric, with the response that it requests for the labels ``y``."""
    if opaque_targets is not None:
        return OpaqueTargetMetric(scorer, "numbers", opaque_targets=opaque_targets)
    model_kind = next(iter(model_kinds)) if len(model_kinds) == 1 else None
    distinct_labels = factorize("y", y)[0]
    is_classification = (
        model_kind == "classifier"
        or scorer.predict_response == "labels"
        or _could_be_classes(distinct_labels, len(y))
    )
    classes = np.array(distinct_labels) if is_classification else None
    return ScorerMetric(scorer, scorer.detect_response(classes, model_kind))


def _is_text(labels: Sequence[Any]) -> bool:
    return all(isinstance(label, str | bytes) for label in labels)


def _could_be_classes(distinct_labels: Sequence[Any], row_count: int) -> bool:
    """Return whether the labels are text, or a few integer values that recur in the rows."""
    if _is_text(distinct_labels):
        return True
    if not 2 <= len(distinct_labels) <= min(_MAX_INFERRED_CLASS_COUNT, row_count / 2):
        return False
    return all(not isinstance(label, float) or label.is_integer() for label in distinct_labels)


def _choose_default_loss_name(model_kinds: set[str], y: Array) -> str:
    """Return "zero_one" for classification and "squared_error" for regression.

    ``model_kinds`` decides or, if it is empty, the labels ``y``. Ambiguity raises `BVError`.
    """
    if len(model_kinds) > 1:
        raise BVError(
            "loss=None is ambiguous: a classifier and a regressor have no default loss in common. "
            "Pass loss=."
        )
    if model_kinds:
        return "zero_one" if model_kinds == {"classifier"} else "squared_error"
    distinct_labels = factorize("y", y)[0]
    if _is_text(distinct_labels):
        return "zero_one"
    has_integer_type = all(isinstance(label, int) for label in distinct_labels)
    if has_integer_type or _could_be_classes(distinct_labels, len(y)):
        raise BVError(
            "loss=None is ambiguous: y has integer values, and the model doesn't declare whether "
            "it is a classifier. Pass loss='zero_one' (or 'brier' or 'log_loss') if they are "
            "classes, or loss='squared_error' (or 'poisson') if they are quantities. A marker's "
            "loss= is added to the call's, and doesn't replace it."
        )
    return "squared_error"


def select_encoding_loss(losses: Sequence[AnyLoss]) -> Loss:
    """Return the loss by which to encode ``y`` for all ``losses``: the first on classes, if any."""
    classification_losses = (loss for loss in losses if loss.response != "numbers")
    return get_exact_loss(next(classification_losses, losses[0]))


def build_evaluation_sets(
    losses: Sequence[AnyLoss], encoder: Encoder, y: Array, table_name: str, **arguments: Any
) -> Iterator[tuple[EvaluationSet, Metric | None]]:
    """Yield ``(evaluation_set, metric)`` for each of ``losses``. An exact loss has no metric.

    The other parameters, and the keyword ``arguments``, are those of `build_evaluation_set`.
    ``noise`` is in the units of the first loss, and applies only to it. ``truth`` has numbers or
    probabilities, as the first loss requires, and applies to the exact losses of that kind.
    """
    for loss in losses:
        loss_encoder = encoder.adapt_to_loss(get_exact_loss(loss))
        loss_arguments = dict(arguments)
        if loss is not losses[0]:
            loss_arguments["noise"] = None
        if (loss.response == "numbers") != (losses[0].response == "numbers"):
            loss_arguments["truth"] = None
        if isinstance(loss, Loss):
            yield build_evaluation_set(loss, loss_encoder, y, table_name, **loss_arguments), None
        else:
            yield _build_metric_evaluation(loss, loss_encoder, y, table_name, loss_arguments)


def _build_metric_evaluation(
    metric: Metric, encoder: Encoder, y: Array, table_name: str, arguments: dict[str, Any]
) -> tuple[EvaluationSet, Metric]:
    """Return the evaluation set of ``metric``, and the metric with the classes of ``encoder``."""
    if arguments.get("noise") is not None:
        raise BVError(
            f"noise= applies to the first loss, and {metric.name!r} has no noise term. Omit noise, "
            "or list an exactly decomposable loss first."
        )
    arguments = {**arguments, "truth": None}
    evaluation_set = build_evaluation_set(metric.squared_loss, encoder, y, table_name, **arguments)
    # Most classification metrics are undefined on the rows of a single class.
    partitions = {
        per: partition for per, partition in evaluation_set.partitions.items() if per != "class"
    }
    evaluation_set = replace(evaluation_set, partitions=partitions)
    if isinstance(metric, ScorerMetric):
        weights = evaluation_set.weights
        is_counted = ALL_ROWS if weights is None else weights > 0
        is_mask = weights is not None and not weights.all() and not np.ptp(weights[is_counted])
        metric = replace(metric, classes=encoder.classes, uses_weights=not is_mask)
        targets = decode_targets(evaluation_set)
        perfect_prediction = targets if metric.response == "labels" else evaluation_set.labels
        metric.check_direction(targets[is_counted], perfect_prediction[is_counted])
    return evaluation_set, metric
