"""Optuna, whose study keeps the trials of every search that is given it."""

from typing import Any

from .base import Library, has_base_class


class Optuna(Library):
    def count_trials(self, value: Any) -> int:
        is_study = has_base_class(value, "Study") and hasattr(value, "get_trials")
        # An enqueued trial is only a suggestion, with no score yet.
        trials = value.get_trials(deepcopy=False) if is_study else ()
        return sum(trial.state.is_finished() for trial in trials)
