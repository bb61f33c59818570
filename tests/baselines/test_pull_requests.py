"""Ordinary pull requests against a baseline on a data frame, in pytest runs of a user's project."""

import json
import re

import pytest

from .helpers import assert_run, get_baseline_file

pytest.importorskip("pandas")

# `contract` explains 0.025 of a noise variance of 1, so losing it raises the total by 2.5%.
MODULE = """
import pandas as pd

def draw_rows(seed, row_count):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["tenure", "charges", "contract"])
    table["y"] = table @ [1, 1, 0.16] + rng.normal(size=row_count)
    return table.join(pd.DataFrame(rng.normal(size=(row_count, 20))).add_prefix("usage_"))

table = draw_rows(0, 4000)
model = Ridge(alpha=1.0)
{edit}

@pytest.mark.bv_baseline({arguments})
def test_model(bv):
    bv(model, table.drop(columns="y"), table["y"], n_jobs=1, {options})
"""
REFRESH = "table = pd.concat([table[80:], draw_rows(1, 200)], ignore_index=True)"


def write_revision(project, edit="", arguments="", options=""):
    project.write_module(MODULE.format(edit=edit, arguments=arguments, options=options))


def test_default_baseline_over_a_run_of_pull_requests(project):
    write_revision(project, 'table["region"] = table["tenure"] > 0')
    detectable = (
        "*The smallest rise that the baseline can detect: bias* +10%, variance +*, total +1%."
    )
    assert_run(project, "--bv-update", passed=1, lines=[detectable])

    write_revision(project, 'table["region"] = table["tenure"] > 0; table["contract"] = 0.0')
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "E *LimitExceeded: total * is over its baseline*",
            "*Since the baseline: columns with other values: contract.",
            "*The rows are those of the baseline, so the model got worse.",
        ]
    )

    write_revision(
        project,
        'table["zone"] = np.random.default_rng(2).normal(size=4000); model = Ridge(alpha=2)',
    )
    changes = (
        "*Since the baseline: columns added: zone; columns removed: region; alpha default → 2."
    )
    result = project.run_pytest()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([changes])
    assert int(re.search(r"(\d+) +bv_baseline\(\)", result.stdout.str())[1]) <= 40

    write_revision(project, f'{REFRESH}; table["region"] = table["tenure"] > 0')
    detectable = "*The smallest rise that could be detected on these rows: *, total +?.?%."
    assert_run(project, passed=1, lines=["*Since the baseline: rows 4,000 → 4,120.", detectable])

    write_revision(
        project, f'{REFRESH}; table["region"] = table["tenure"] > 0; model = Ridge(1500)'
    )
    assert_run(
        project, failed=1, lines=["*The rows differ, but by too little to explain the rise*"]
    )

    # The loss falls from 1 to 0.42² / (1 + 0.42²) = 0.15.
    write_revision(project, 'table["leak"] = np.random.default_rng(2).normal(table["y"], 0.42)')
    result = project.run_pytest()
    result.stdout.fnmatch_lines(["*The total has fallen by 8?%, * which may be a leak.*"])
    result.stdout.no_fnmatch_line("*Clearly improved*")


@pytest.mark.slow
def test_refresh_is_neither_a_gain_nor_a_rise_under_a_tight_tolerance(project):
    arguments = 'rel=0.001, terms=("total",)'
    write_revision(project, arguments=arguments)
    assert_run(project, "--bv-update", passed=1)
    for seed in range(1, 5):
        write_revision(project, REFRESH.replace("(1, ", f"({seed}, "), arguments)
        result = project.run_pytest()
        result.assert_outcomes(passed=1)
        result.stdout.no_fnmatch_line("*Clearly improved*")


def test_file_starts_with_the_terms_and_honours_an_edit_of_them(project):
    write_revision(project, options='slices=table["tenure"] > 0')
    assert_run(project, "--bv-update", passed=1)
    path = get_baseline_file(project)
    assert path.stat().st_size < 12_000
    document = json.loads(path.read_text())
    (entry,) = document["tests"]["test_model"]
    assert next(iter(entry)) == "terms"

    variance = entry["terms"]["variance"]
    entry["terms"]["variance"] = {key: value / 10 for key, value in variance.items()}
    path.write_text(json.dumps(document))
    assert_run(project, failed=1, lines=["E *LimitExceeded: variance * is over its baseline*"])

    path.write_text(re.sub(r'"n_fits": \d+', '"n_fits": "many"', path.read_text()))
    assert_run(
        project, failed=1, lines=["*test_model.json is damaged (*n_fits must be an integer*"]
    )
