"""The false positives and false negatives of baselines and comparisons."""

from collections import Counter

from tests.simulation.baselines import (
    BASELINE_CELLS,
    EQUIVALENT_MODEL_PAIRS,
    count_lower_variance_verdicts,
    is_total_reported_lower,
    simulate_baseline,
)
from tests.simulation.replay import open_cached_pool

from .runner import print_table, run_command_line, run_parallel

#: (candidate, incumbent), as names of cells with the same data.
COMPARED_CELLS = [
    ("tree, diabetes", "forest, diabetes"),
    ("ridge, diabetes", "5-NN, diabetes"),
    ("5-NN, diabetes", "ridge, diabetes"),
    ("ridge, diabetes", "ridge, diabetes"),
]


def _measure_baselines(name, recording_count, seed_count):
    """Return the table row of cell ``name``, from ``recording_count`` recorded baselines."""
    failure_counts = Counter()
    fit_counts = Counter()
    with open_cached_pool(name, BASELINE_CELLS[name]) as pool:
        for recording_seed in range(recording_count):
            new_failure_counts, new_fit_counts = simulate_baseline(pool, recording_seed, seed_count)
            failure_counts += new_failure_counts
            fit_counts += new_fit_counts
    run_counts = dict.fromkeys(["recording", "unchanged", "rounding"], recording_count)
    run_counts |= dict.fromkeys(["other seed", "worse"], recording_count * seed_count)
    mean_fit_counts = [
        f"{fit_counts[kind] / run_counts[kind]:.0f}"
        for kind in ("recording", "unchanged", "other seed")
    ]
    failures = [
        f"{failure_counts[kind]} of {run_counts[kind]}"
        for kind in ("unchanged", "rounding", "other seed", "worse")
    ]
    return [name, ", ".join(mean_fit_counts), *failures]


def report_baselines(options):
    """Print how often a baseline fails an unchanged model, and one with 25% more variance."""
    arguments = [(name, options.recordings, options.seeds) for name in BASELINE_CELLS]
    header = [
        "model",
        "fits: recording, unchanged, other seed",
        "fails, unchanged",
        "fails, rounding",
        "fails, other seed",
        "detected, +25%",
    ]
    print_table(header, run_parallel(_measure_baselines, arguments))


def _measure_worse_candidate(candidate_name, incumbent_name, seed_count):
    """Return the table row for a candidate scaled to 1.25 times the incumbent's variance."""
    with (
        open_cached_pool(candidate_name, BASELINE_CELLS[candidate_name]) as candidate,
        open_cached_pool(incumbent_name, BASELINE_CELLS[incumbent_name]) as incumbent,
    ):
        short_run_passes = count_lower_variance_verdicts(
            candidate, incumbent, 1.25, 4 * seed_count, fits=22
        )
        default_passes = count_lower_variance_verdicts(candidate, incumbent, 1.25, seed_count)
    return [
        candidate_name,
        incumbent_name,
        f"{short_run_passes} of {4 * seed_count}",
        f"{default_passes} of {seed_count}",
    ]


def report_worse_candidates(options):
    """Print how often ``assert_lower("variance")`` passes for a candidate with more variance."""
    seed_count = 2 * options.recordings * options.seeds
    arguments = [(*names, seed_count) for names in COMPARED_CELLS]
    header = [
        "candidate, scaled to 25% more variance",
        "incumbent",
        "passes at fits=22",
        "passes by default",
    ]
    print_table(header, run_parallel(_measure_worse_candidate, arguments))


def report_equivalent_models(options):
    """Print how often ``assert_lower("total")`` passes for models with the same expected loss."""
    dataset_count = options.recordings * options.seeds
    table_rows = []
    for name, models in EQUIVALENT_MODEL_PAIRS.items():
        arguments = [(*models, seed) for seed in range(dataset_count)]
        pass_count = sum(run_parallel(is_total_reported_lower, arguments))
        table_rows.append([name, f"{pass_count} of {dataset_count}"])
    print_table(["equivalent models", 'data sets where assert_lower("total") passes'], table_rows)


if __name__ == "__main__":
    parts = {
        "baselines": report_baselines,
        "worse-candidates": report_worse_candidates,
        "equivalent-models": report_equivalent_models,
    }
    run_command_line(__doc__, parts, recordings=10, seeds=5)
