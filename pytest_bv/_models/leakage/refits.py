"""The extra fits of the leakage audit. Each runs on a copy of the state that is under suspicion."""

import copy
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._resampling.sources import Fold
from ..graph_copy import copy_graph
from ..leakage_errors import create_shared_state_error
from ..learner import Learner
from ..libraries import get_library
from ..responses import PredictionCollector
from ..seeding import seed_global_rngs
from ..tags import is_supervised
from .call_tracing import CallTracer
from .observation import FitObservation, FitOutcome
from .snapshots import Snapshot, ValueSnapshot


class Sandbox(NamedTuple):
    """Copies of the model, of its shared ``fit_params`` and of the values under suspicion.

    ``originals`` are those values themselves, which an import statement still leads to.
    """

    model: Any
    fit_params: dict[str, Any]
    suspects: list[Any]
    originals: list[Any]


def create_sandbox(
    state: Snapshot,
    suspects: Sequence[ValueSnapshot],
    *,
    fill_with_nan: bool = False,
    earlier_state: Snapshot | None = None,
) -> Sandbox | None:
    """Copy ``suspects`` and all that leads to them in ``state``; return None if that fails.

    With ``fill_with_nan``, the floats of the copies are NaN, except for the entries that a table
    already had in ``earlier_state``.
    """
    copies: dict[int, Any] = {}
    with suppress(Exception):
        for suspect in suspects:
            if suspect.is_float or suspect.node.floats:
                for number in suspect.node.floats or [suspect.value]:
                    if fill_with_nan and not (earlier_state and earlier_state.contains(number)):
                        copies[id(number)] = type(number)("nan")
            elif suspect.shapes:
                library = get_library(suspect.value)
                copies[id(suspect.value)] = library.copy_weights(suspect.value, copies)
                if fill_with_nan:
                    library.fill_with_nan(copies[id(suspect.value)])
        nodes = [suspect.node for suspect in suspects]
        model, fit_params, *duplicates = copy_graph(state.nodes, copies, nodes)
        return Sandbox(model, fit_params, duplicates, [node.value for node in nodes])
    return None


@dataclass(frozen=True)
class Refitter:
    """Repeats a learner's first fit with its ``seed`` and ``rng``, on other data or other state.

    ``build_fold`` returns a new copy of that fit's fold, and ``build_other_fold`` another fit's.
    """

    learner: Learner
    collector: PredictionCollector
    build_fold: Callable[[], Fold]
    build_other_fold: Callable[[], Fold]
    seed: int
    rng: np.random.Generator

    def refit(self, sandbox: Sandbox, fold: Fold, *, watch: bool = True) -> FitOutcome | None:
        """Fit the model of ``sandbox`` on ``fold``; return None if that raises an exception.

        With ``watch``, raises `BVError` if a model among the suspects predicts before it is fitted
        again. NaN can't show that for a model whose numbers are in compiled code.
        """
        learner = copy.copy(self.learner)
        learner.model = sandbox.model
        fold = fold._replace(fit_params=fold.fit_params | sandbox.fit_params)
        models = [
            value
            for value in (*sandbox.suspects, *sandbox.originals)
            if watch and is_supervised(value) and not get_library(value).is_network(value)
        ]
        outcome = None
        with (
            seed_global_rngs(self.seed),
            warnings.catch_warnings(action="ignore"),
            CallTracer(models, self.collector.encoder.column_count) as tracer,
            suppress(Exception),
        ):
            fitted = learner.fit(fold, copy.deepcopy(self.rng))
            outcome = FitOutcome(fitted, learner.collect_output(fitted, fold, self.collector)[0])
        if tracer.predictors:
            raise create_shared_state_error(learner.name, type(tracer.predictors[-1]).__name__)
        return outcome

    def is_input_of_fit(
        self,
        first: FitObservation,
        state: Snapshot,
        suspects: Sequence[ValueSnapshot],
        earlier_state: Snapshot | None = None,
    ) -> bool:
        """Return whether a repeat of the ``first`` fit reads ``suspects`` before it overwrites them.

        ``earlier_state`` precedes the fit that wrote ``suspects`` to ``state``, if one did. Suspects
        that can't be copied count as read.
        """
        sandbox = create_sandbox(state, suspects, fill_with_nan=True, earlier_state=earlier_state)
        outcome = sandbox and self.refit(sandbox, self.build_fold())
        if sandbox is None or outcome is None:
            return True
        # A predicted label can't be NaN. Scores that are all NaN give every row the same label.
        if not outcome.is_constant:
            return False
        log_entry_ids = set()
        if first.outcome.is_constant:
            # It gives one label anyway. So the NaN must be new, and be more than a log's entry.
            if any(value.has_nan for value in first.fitted_state):
                return False
            log_entry_ids = {
                id(duplicate)
                for suspect, duplicate in zip(suspects, sandbox.suspects, strict=True)
                if earlier_state and (suspect.length or not earlier_state.contains(suspect.value))
            }
        values = Snapshot(outcome.fitted)
        return any(value.has_nan and id(value.value) not in log_entry_ids for value in values)
