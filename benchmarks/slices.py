"""The false positives and false negatives of a baseline that guards many slices."""

from collections import Counter
from functools import partial

import numpy as np

from pytest_bv._guards.markers import BaselineMarker
from tests.simulation.baselines import (
    BASELINE_CELLS,
    compare_with_baseline,
    find_failing_checks,
    record_baseline,
)
from tests.simulation.replay import ReplayArm, create_replay, map_predictions, open_cached_pool

from .runner import print_table, run_command_line, run_parallel


def _create_slicings(X):
    """Return a ``slices`` argument with five quantile bins for each of the first four features.

    The twenty slices have between 2% and 50% of the rows.
    """
    quantile_edges = [0.02, 0.1, 0.25, 0.5]
    quantiles = X[:, :4].argsort(axis=0).argsort(axis=0) / len(X)
    return {column: np.digitize(quantiles[:, column], quantile_edges) for column in range(4)}


def _degrade_rows(experiment, row_mask, y):
    """Modify ``experiment`` so that its predictions are worse where ``row_mask`` is True.

    Labels are flipped with probability 0.1, and other predictions are shifted by 0.6 × std(y).
    """
    stream = experiment.open_stream()
    iter_original_fits = stream.iter_fits

    def degrade(values, mask, rng):
        if values.dtype.kind == "i":
            return values ^ (mask & (rng.uniform(size=values.shape) < 0.1))
        return np.where(mask, values + y.std() * 0.6, values)

    def iter_degraded_fits(tasks, future_task_count):
        for task, fit in zip(tasks, iter_original_fits(tasks, future_task_count), strict=True):
            mask = row_mask[fit.row_indices, None]
            yield map_predictions(fit, partial(degrade, mask=mask, rng=task.create_rng(0, "model")))

    stream.iter_fits = iter_degraded_fits
    experiment.open_stream = lambda: stream


def simulate_sliced_baseline(pool, recording_seed, seed_count):
    """Record a baseline with twenty slices from ``pool``, and check three kinds of run against it.

    The kinds are "unchanged", once, and "other seed" and "worse", ``seed_count`` times each.
    Returns a counter with the keys ``(kind, "overall failures")``, ``(kind, "slice failures")`` and
    ``(kind, "fits")``, and ``("recording", "fits")``.
    """
    X, y = pool.cell.data
    slicings = _create_slicings(X)
    marker = BaselineMarker(rel=0.1)
    create_experiment = partial(create_replay, [ReplayArm(pool)], slices=slicings)
    entry = record_baseline(create_experiment(recording_seed), marker)
    counts = Counter({("recording", "fits"): entry["n_fits"]})

    def check_run(kind, experiment):
        failing_checks = find_failing_checks(compare_with_baseline(experiment, marker, entry))
        if any(check.subset is None for check in failing_checks):
            counts[kind, "overall failures"] += 1
        if any(check.subset is not None for check in failing_checks):
            counts[kind, "slice failures"] += 1
        counts[kind, "fits"] += experiment.measurements[0].n_fits

    check_run("unchanged", create_experiment(recording_seed))
    first_seed = 1000 * (recording_seed + 1)
    for seed in range(first_seed, first_seed + seed_count):
        check_run("other seed", create_experiment(seed))
        worse_experiment = create_experiment(seed)
        _degrade_rows(worse_experiment, slicings[0] == 1, y)
        check_run("worse", worse_experiment)
    return counts


def _measure_cell(name, recording_count, seed_count):
    """Return the table row of cell ``name``, from ``recording_count`` recorded baselines."""
    counts = Counter()
    with open_cached_pool(name, BASELINE_CELLS[name]) as pool:
        for recording_seed in range(recording_count):
            counts += simulate_sliced_baseline(pool, recording_seed, seed_count)
    run_count = recording_count * seed_count
    mean_fit_counts = [
        counts["recording", "fits"] / recording_count,
        counts["unchanged", "fits"] / recording_count,
        counts["other seed", "fits"] / run_count,
    ]
    return [
        name,
        ", ".join(f"{fit_count:.0f}" for fit_count in mean_fit_counts),
        f"{counts['unchanged', 'slice failures']} of {recording_count}",
        f"{counts['other seed', 'overall failures']} of {run_count}",
        f"{counts['other seed', 'slice failures']} of {run_count}",
        f"{counts['worse', 'slice failures']} of {run_count}",
    ]


def report_baselines(options):
    """Print how often a sliced baseline fails an unchanged model, and one with a worse slice."""
    arguments = [(name, options.recordings, options.seeds) for name in BASELINE_CELLS]
    header = [
        "model",
        "fits: recording, unchanged, other seed",
        "a slice fails, unchanged",
        "the overall check fails, other seed",
        "a slice fails, other seed",
        "detected, one slice worse",
    ]
    print_table(header, run_parallel(_measure_cell, arguments))


if __name__ == "__main__":
    run_command_line(__doc__, {"baselines": report_baselines}, recordings=4, seeds=5)
