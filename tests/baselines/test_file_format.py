"""Validation of baseline files, and the merging of a run's changes into them."""

import copy
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

from pytest_bv import BVError
from pytest_bv._baselines.changes import BaselineChanges
from pytest_bv._baselines.entries import (
    build_call_keys,
    combine_loss_entries,
    index_entries_by_loss,
)
from pytest_bv._baselines.files import get_baseline_path, read_baselines, update_baselines
from pytest_bv._baselines.serialization import pack_array, pack_fit_errors, unpack_array
from pytest_bv._reporting.guard_notes import format_removed_entry


def make_entry(name=None, loss="squared_error"):
    """Return a valid entry with only a total, and one slice."""
    terms = {"total": {"estimate": 1.5, "low": 1, "high": None}}
    look_term = {
        "estimate": 1.5,
        "errors": {"fits": "0.1:Af8="},
        "rare": [0, 0.2],
        "systematic": None,
    }
    pairing = {
        "estimates": {"total": 1.5},
        "members": None,
        "looks": [{"replicates": None, "terms": {"total": look_term}}],
        "buckets": {"position": {"total": "0.1:Af8="}},
    }
    subset = {"per": "slice", "label": "'a'", "n_rows": 5, "terms": terms, "pairing": pairing}
    unknown_data = dict.fromkeys(["labels", "training_labels", "units", "n_columns", "columns"])
    return {
        "terms": terms,
        "name": name,
        "model": "M()",
        "loss": loss,
        "method": "calibrated",
        "seed": 0,
        "n_fits": 22,
        "n_train": 80,
        "n_rows": 100,
        "n_measured": 100,
        "subsets": [copy.deepcopy(subset)],
        "model_parameters": {"alpha": "2"},
        "data": {"checksum": "00000000", **unknown_data},
        "pairing": pairing,
        "parameters": {"types": "int", "checksum": "00000000", "among": 2},
    }


def get_look_term(entry):
    return entry["pairing"]["looks"][0]["terms"]["total"]


def write_document(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))


def read_released_document(version):
    return json.loads(Path(__file__).with_name(f"recorded_by_{version}.json").read_text())


@pytest.fixture
def path(tmp_path):
    return get_baseline_path(tmp_path / "test_model.py")


def test_entries_round_trip_and_an_empty_file_is_deleted(path):
    entries = {"test_a": [make_entry("é"), make_entry() | {"other_losses": [make_entry()]}]}
    assert read_baselines(path) == {}
    assert update_baselines(path, lambda _: entries) is True
    assert read_baselines(path) == entries
    assert update_baselines(path, lambda _: entries) is False
    assert update_baselines(path, lambda _: {}) is True
    assert list(path.parent.iterdir()) == []


TERM = {"estimate": 1, "low": 1, "high": 1}
# Each function makes a valid entry invalid, and its key is the end of the error's cause.
INVALID_EDITS = {
    "seed is missing": lambda entry: entry.pop("seed"),
    "sead is an unknown key": lambda entry: entry.update(sead=1),
    "name must be a string, got 1": lambda entry: entry.update(name=1),
    'n_fits must be an integer, got "many"': lambda entry: entry.update(n_fits="many"),
    "n_rows must be at least 0, got -1": lambda entry: entry.update(n_rows=-1),
    "parameters.among is missing": lambda entry: entry["parameters"].pop("among"),
    "terms.total is missing": lambda entry: entry["terms"].clear(),
    "terms.variance was not recorded": lambda entry: entry["terms"].update(variance=TERM),
    "terms.other is an unknown term": lambda entry: entry["terms"].update(other=TERM),
    "terms.total.estimate must be a finite number, got Infinity": lambda entry: entry["terms"][
        "total"
    ].update(estimate=math.inf),
    "terms.total.low must be a finite number, got true": lambda entry: entry["terms"][
        "total"
    ].update(low=True),
    "terms.total.estimate must be between low=1 and high=inf, got 0.5": lambda entry: entry[
        "terms"
    ]["total"].update(estimate=0.5),
    'errors.fits must be an array as it was recorded, got "nan:Af8="': lambda entry: get_look_term(
        entry
    )["errors"].update(fits="nan:Af8="),
    "total.rare must be a list of 2 numbers, got [0]": lambda entry: get_look_term(entry).update(
        rare=[0]
    ),
    "buckets.position must have equal arrays for all terms": lambda entry: entry["pairing"][
        "buckets"
    ]["position"].clear(),
    "subsets[0].n_rows is missing": lambda entry: entry["subsets"][0].pop("n_rows"),
    'subsets[0].per must be "class" or "slice", got "row"': lambda entry: entry["subsets"][
        0
    ].update(per="row"),
    "subsets has two entries with the same label": lambda entry: entry["subsets"].extend(
        entry["subsets"]
    ),
    "other_losses[0].terms is missing": lambda entry: entry.update(other_losses=[{}]),
}


@pytest.mark.parametrize("cause", INVALID_EDITS)
def test_invalid_entry_is_rejected_with_its_file_and_key(path, cause):
    entry = make_entry()
    INVALID_EDITS[cause](entry)
    write_document(path, {"format": 2, "tests": {"test_a": [entry]}})
    expected = rf"test_model\.json is damaged \(tests\.test_a\[0\]\.\S*{re.escape(cause)}\)"
    with pytest.raises(BVError, match=expected):
        read_baselines(path)


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_released_file_is_migrated_whole_and_survives_rewriting(path, version):
    document = read_released_document(version)
    write_document(path, document)
    migrated = read_baselines(path)
    assert migrated.keys() == document["tests"].keys()
    for test, (old_entry,) in document["tests"].items():
        (entry,) = migrated[test]
        for key in ("terms", "name", "model", "loss", "method", "seed", "n_fits", "n_train"):
            assert entry[key] == old_entry[key]
        assert entry["data"]["checksum"] == old_entry["data"]
        assert ("approximate_terms" in entry) == (version == "0.1.0")
        old_scopes = [old_entry, *old_entry.get("subsets", [])]
        for scope, old_scope in zip([entry, *(entry["subsets"] or [])], old_scopes, strict=True):
            assert scope["terms"] == old_scope["terms"]
            (look,) = scope["pairing"]["looks"]
            for term, opening in old_scope["opening"].items():
                assert look["terms"][term]["estimate"] == opening["estimate"]
                assert look["terms"][term]["rare"] == opening.get("unseen")

    # The file is rewritten only by an update that changes it.
    assert update_baselines(path, lambda entries: entries) is False
    assert update_baselines(path, lambda entries: entries | {"test_new": [make_entry()]}) is True
    assert json.loads(path.read_text())["format"] == 2
    assert read_baselines(path) == migrated | {"test_new": [make_entry()]}


# Each function makes an entry of version 0.2.0 invalid.
INVALID_FORMAT_1_EDITS = {
    "terms.bias is missing": lambda entry: entry["terms"].pop("bias"),
    "terms.variance is missing": lambda entry: entry["terms"].pop("variance"),
    "n_fits must be an integer": lambda entry: entry.update(n_fits="many"),
    "variance.estimate must be between": lambda entry: entry["terms"]["variance"].update(
        estimate=5
    ),
    "opening.total.errors is missing": lambda entry: entry["opening"]["total"].pop("errors"),
}


@pytest.mark.parametrize("cause", INVALID_FORMAT_1_EDITS)
def test_invalid_format_1_entry_is_rejected(path, cause):
    document = read_released_document("0.2.0")
    INVALID_FORMAT_1_EDITS[cause](document["tests"]["test_model"][0])
    write_document(path, document)
    with pytest.raises(BVError, match=rf"test_model\.json is damaged \(.*{cause}"):
        read_baselines(path)


@pytest.mark.parametrize("scale", [0, 1e-200, 1, 1e200])
def test_packed_array_is_accurate_to_half_a_step(scale):
    values = scale * np.random.default_rng(0).normal(size=64)
    assert np.abs(unpack_array(pack_array(values)) - values).max() <= np.abs(values).max() / 250


def test_folded_fit_errors_keep_their_variance():
    samples = np.random.default_rng(0).normal(size=(200, 100))
    variances = [np.sum(unpack_array(pack_fit_errors(sample)) ** 2) for sample in samples]
    assert np.mean(variances) == pytest.approx(100, rel=0.06)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 0, "tests": {}}', "unknown format"),
        ('{"format": "1", "tests": {}}', "unknown format"),
        ('{"format": 1, "tests": {}, "other": 1}', "other is an unknown key"),
        ('{"format": 3, "tests": {}}', "has format 3, and this pytest-bv reads up to 2"),
        ('{"format": 1, "tests": {"a": [], "a": []}}', "'a' occurs twice"),
        ('{"format": 1,\n>>>>>>> branch\n', "merge-conflict markers"),
    ],
)
def test_invalid_document_is_rejected(path, text, message):
    path.parent.mkdir()
    path.write_text(text)
    with pytest.raises(BVError, match=message):
        read_baselines(path)


def test_unnamed_calls_are_numbered_without_the_named_ones():
    assert build_call_keys([None, "0", None]) == [0, "0", 1]


def test_entries_of_several_losses_round_trip():
    first = make_entry(loss="brier")
    second = make_entry(loss="f1")
    assert combine_loss_entries([first]) == first
    entry = combine_loss_entries([first, second])
    assert entry == first | {"other_losses": [second]}
    assert index_entries_by_loss(entry) == {"brier": entry, "f1": second}


def test_changes_replace_recorded_calls_and_remove_only_pruned_ones():
    old_entries = [make_entry(), make_entry("named"), make_entry()]
    new_entry = make_entry("named", loss="poisson")
    stored = dict.fromkeys(["untouched", "updated", "shortened", "deleted"], old_entries)
    changes = BaselineChanges(
        recorded={"updated": [new_entry], "added": [new_entry]},
        completed_calls={"shortened": [0], "never recorded": [0]},
        obsolete_tests={"deleted"},
    )
    assert changes.apply(stored) == {
        "added": [new_entry],
        "shortened": old_entries[:1],
        "untouched": old_entries,
        "updated": [old_entries[0], new_entry, old_entries[2]],
    }
    assert [format_removed_entry(entry) for entry in changes.removed] == [
        "deleted",
        "shortened ('named')",
        "shortened (call 2)",
    ]
