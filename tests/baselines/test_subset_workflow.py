"""Baselines on classes and slices, in pytest runs of a user's project."""

from pytest_bv._baselines.files import read_baselines

from .helpers import assert_run, get_baseline_file, install_released_baseline, record_baselines

# model(shift) adds `shift` to its predictions in the slice "small", which has 15 of 300 rows.
SLICED_MODULE = """
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1) + rng.normal(size=300)
    site = np.where(np.arange(300) < 15, "small", "large")
    X = np.column_stack([X, site == "small"])

    def model(shift):
        def train(X, y):
            slopes = np.linalg.lstsq(X[:, :3], y, rcond=None)[0]
            return lambda X: X[:, :3] @ slopes + shift * X[:, 3]
        return train

    @pytest.mark.bv_baseline(rel=0.1, terms="total", min_rows={min_rows})
    def test_it(bv): bv({arguments}, max_fits=150)
"""


def test_baseline_guards_each_slice(project):
    def write_call(arguments, min_rows=None):
        project.write_module(SLICED_MODULE.format(arguments=arguments, min_rows=min_rows))

    write_call("model(0), X, y, slices=site")
    assert_run(project, "--bv-update", passed=1)
    assert_run(project, passed=1, lines=["*test_it * 22 *"])
    assert_run(project, "--bv-seed=1", passed=1)

    # A shift of 1 adds about 5% to the total of all rows, and doubles that of the slice.
    write_call("model(1), X, y")
    assert_run(project, passed=1, lines=["*not checked: slice 'large', *"])
    write_call("model(1), X, y, slices=site")
    exceeded = "E *LimitExceeded: in slice 'small' (15 rows), total * is over its baseline*"
    assert_run(project, failed=1, lines=[exceeded])
    write_call("model(1), X, y, slices=site", min_rows=20)
    assert_run(project, passed=1, lines=["*leaves out slice 'small' (15 rows)."])

    write_call("model(0), X, y, slices=np.where(X[:, 3], 'tiny', 'large')")
    unrecorded = "E *Unresolved: *no baseline for slice 'tiny' (15 rows)*"
    assert_run(project, failed=1, lines=[unrecorded, "E *slice 'small' is in the baseline, and*"])

    # Different rows change the loss of a small slice even if the model is the same.
    write_call("model(0), X[8:], y[8:], slices=site[8:]")
    assert_run(project, passed=1, lines=["*No rise is clear in *'small'*"])
    write_call("model(30), X[8:], y[8:], slices=site[8:]")
    assert_run(project, failed=1, lines=["E *in slice 'small' (7 rows), total * is over its*"])


def test_baseline_guards_each_class_only_with_per_class(project):
    source = """
        X, y = load_breast_cancer(return_X_y=True)
        @pytest.mark.bv_baseline(rel=0.1, terms="total", abs=0.03, per={per!r})
        def test_it(bv): bv(RidgeClassifier(class_weight={weights}), X[:, :2], y, fits=60)
    """
    record_baselines(project, source.format(per="class", weights=None))
    project.write_module(source.format(per=None, weights={0: 2, 1: 1}))
    assert_run(project, passed=1)
    project.write_module(source.format(per="class", weights={0: 2, 1: 1}))
    assert_run(project, failed=1, lines=["E *LimitExceeded: in class 1 (357 rows), total*"])


def test_baseline_from_version_0_1_0_guards_all_rows_and_gains_slices_on_update(project):
    install_released_baseline(project, "0.1.0")
    path = get_baseline_file(project)
    old_entries = read_baselines(path)
    project.write_module("""
        @pytest.mark.bv_baseline
        def test_ridge(bv): bv(ridge, X, y, slices=X[:, 1] > 0)
    """)
    assert_run(project, passed=1, lines=["*The baseline holds no slices*"])

    assert_run(project, "--bv-update", "--bv-max-fits=22", passed=1)
    new_entries = read_baselines(path)
    assert new_entries["test_problem"] == old_entries["test_problem"]
    (entry,) = new_entries["test_ridge"]
    row_counts = [(subset["label"], subset["n_rows"]) for subset in entry["subsets"]]
    assert row_counts == [("False", 235), ("True", 207)]

    path.write_text(path.read_text().replace('"n_rows"', '"rows"'))
    assert_run(project, failed=1, lines=["*test_model.json is damaged*"])
