"""Validates a call's data and options, and builds its training-set source and holdouts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from .._data.class_order import check_class_order
from .._data.containers import take_rows
from .._data.encoding import Encoder
from .._data.hashing import compute_checksum, hash_rows
from .._data.kernels import estimate_feature_count
from .._data.memory import check_memory
from .._data.opaque_targets import OpaqueTargets
from .._data.placeholders import substitute_labels
from .._data.validation import check_domain
from .._errors import BVError
from .._models.learner import Learner
from .._models.seeding import seed_global_rngs
from .._models.threads import limit_threads
from .._resampling.fit_params import split_fit_params
from .._resampling.fixed_rows import fix_training_rows
from .._resampling.problem import Problem, draw_sample
from .._resampling.schemes import SCHEMES
from .._resampling.sources import DataSource, ProblemSource, Source
from .._resampling.splits import SplitSource
from .._resampling.units import SamplingUnits
from .._statistics.losses.metrics import AnyLoss, get_exact_loss
from .._types import Array
from .alignment import check_alignment, check_index_order
from .data_checks import check_training_classes, check_unit_count
from .data_set import DataSet, read_data_set
from .entities import EntityHoldout, build_entity_holdout
from .holdout import (
    Holdout,
    HoldoutsByLoss,
    MeasuredRows,
    build_holdouts,
    get_primary_holdout,
    replace_checksum,
)
from .independence import check_problem_leakage
from .labels import LabelReader, create_label_reader
from .layout import RowLayout, build_row_layout
from .losses import resolve_losses, select_encoding_loss
from .options import (
    DEFAULT_OPTIONS,
    Options,
    is_unlabelled,
    should_estimate_noise,
    validate_options,
)

#: Lower bounds on the memory that a `Problem` needs, in bytes per test row and per training row.
_BYTES_PER_TEST_ROW = 24
_BYTES_PER_TRAINING_ROW = 4
#: The minimum number of rows that are drawn from a `Problem` to discover its classes.
_MIN_CLASS_DISCOVERY_ROWS = 2000
#: Two samples with fewer distinct rows than this can be equal by chance.
_MIN_DISTINCT_ROWS = 5


@dataclass(frozen=True)
class Inputs:
    """The validated inputs of an experiment.

    Attributes
    ----------
    source
        Draws the training sets.
    holdouts
        The measured rows under each loss.
    options
        The call's options, with defaults filled in.
    notes
        Remarks on how the rows were split, which are added to the result's notes.
    X_measured
        The features of the measured rows if ``noise="estimate"``, which needs them. Otherwise None.
    block_note
        As in `RowLayout`.
    time_codes
        The rank of each row's time, if the rows are a series and the models have not yet been
        checked for reading their order.
    has_time_gaps
        As in `DataSet`.
    total_only_cause
        Why ``source`` doesn't resample the training rows, and the remedy. None if it does.
    entities
        The diagnostic splits for an entity key in ``X`` that no option declares, or None.
    kept_indices
        The rows of the user's ``X`` that ``source`` has, or None if it has all of them.
    """

    source: Source
    holdouts: HoldoutsByLoss
    options: Options
    notes: Sequence[str] = ()
    X_measured: Any = None
    block_note: str | None = None
    time_codes: Array | None = None
    has_time_gaps: bool = False
    total_only_cause: str | None = None
    entities: EntityHoldout | None = None
    kept_indices: Array | None = None

    @property
    def primary_holdout(self) -> Holdout:
        """The holdout of the call's first loss."""
        return get_primary_holdout(self.holdouts)

    def restrict_to_total(self, cause: str) -> Inputs:
        """Return inputs that train on all the rows of each split, because of ``cause``."""
        source = fix_training_rows(self.source, self.time_codes)
        return replace(self, source=source, block_note=None, total_only_cause=cause)


def prepare_inputs(learners: Sequence[Learner], X: Any, y: Any, options: Options) -> Inputs:
    """Validate a call's arguments, and return the inputs for fitting ``learners``.

    ``X`` is either a table, with labels ``y``, or a `Problem`, with ``y=None``.
    """
    options = validate_options(options)
    if y is None and not isinstance(X, Problem):
        raise BVError("y is missing. Pass both X and y, or a Problem as X.")
    # A Problem's sample function may draw from the global generators.
    with seed_global_rngs(options["seed"]):
        if isinstance(X, Problem):
            _check_problem_arguments(learners, X, y, options)
            return _prepare_problem(learners, X, options)
        return _prepare_data_set(learners, X, y, options)


def _check_problem_arguments(
    learners: Sequence[Learner], problem: Problem, y: Any, options: Options
) -> None:
    """Raise `BVError` if an argument needs a data set, or if ``problem`` won't fit in memory."""
    data_set_options = ["cv", "groups", "time", "block_size"]
    if options.get("test") is None:
        data_set_options += ["truth", "weights", "slices"]
    rejected_names = [name for name in data_set_options if options.get(name) is not None]
    if y is not None:
        rejected_names.append("y")
    if options["resampling"] != DEFAULT_OPTIONS["resampling"]:
        rejected_names.append("resampling")
    if rejected_names:
        name = rejected_names[0]
        raise BVError(
            f"{name} is for a data set, but X is a Problem, which draws its own rows. Omit {name}."
        )
    if any(learner.is_pairwise for learner in learners):
        raise BVError(
            "X is a Problem, but a model on a precomputed kernel needs a data set. Pass the kernel "
            "matrix as X, with y."
        )
    check_memory(f"Drawing n_test={problem.n_test:,} rows", _BYTES_PER_TEST_ROW * problem.n_test)
    check_memory(
        f"Drawing n_train={problem.n_train:,} rows", _BYTES_PER_TRAINING_ROW * problem.n_train
    )


def _prepare_problem(learners: Sequence[Learner], problem: Problem, options: Options) -> Inputs:
    """Return inputs that train on fresh samples of ``problem``.

    The measured rows are the ``test`` option if it is given, and otherwise one more sample.
    """
    seed = options["seed"]
    test_option = options.get("test")
    X, y, truth = draw_sample(problem, np.random.default_rng(seed), problem.n_test)
    check_index_order({"X": X, "y": y, "truth": truth})
    reader = create_label_reader(learners, X, y, options)
    labels = reader.read_labelled("y", y)
    if test_option is None:
        table_name = "sample's X"
        test = reader.read_test_set(X, labels, (X, y), options | {"truth": truth})
    else:
        table_name = "X_test"
        check_alignment(None, None, options)
        test = reader.read_test_set(X, labels, test_option, options)
    losses = _resolve_call_losses(learners, labels, options, test.opaque_targets)
    encoder = _build_problem_encoder(problem, reader, losses, labels, truth, seed)
    X = test.X
    check_class_order("truth", test.options.get("truth"), y, encoder.classes)
    measured = MeasuredRows(
        X=X, labels=test.labels, table_name=table_name, is_substituted=test.is_substituted
    )
    holdouts = build_holdouts(losses, encoder, measured, test.options)

    # The test rows depend on the seed, so the checksum uses a sample with a fixed seed instead.
    samples = _draw_fixed_samples(problem)
    # The leakage check needs a sample whose seed differs from that of the test rows.
    X_train, y_train, _ = samples[1] if seed == 0 else samples[0]
    training_set = (X_train, reader.read_comparable(y_train))
    notes: Sequence[str] = ()
    if not options.get("independent") and not is_unlabelled(options):
        notes = check_problem_leakage(training_set, (X, test.comparable_labels))

    fit_params = split_fit_params(options.get("fit_params") or {}, problem.n_train)
    method = "problem" if test_option is None else "fresh"
    source = ProblemSource(problem, X, *fit_params, seed, method)
    test_checksum = None if test_option is None else _truncate_checksum(holdouts)
    holdouts = replace_checksum(holdouts, compute_checksum(*samples[0], test_checksum))
    return Inputs(source, holdouts, options, notes, _select_noise_features(measured, options))


def _build_problem_encoder(
    problem: Problem,
    reader: LabelReader,
    losses: Sequence[AnyLoss],
    labels: Array,
    truth: Any,
    seed: int,
) -> Encoder:
    """Return the encoder for ``problem``, given the ``labels`` and ``truth`` of its test rows."""
    loss = select_encoding_loss(losses)
    encoder = Encoder.from_targets(loss, labels)
    if not encoder.classes:
        return encoder
    # A rare class may be absent from the test rows, and still be trained on and predicted.
    row_count = max(problem.n_train, _MIN_CLASS_DISCOVERY_ROWS)
    _, extra_labels, _ = draw_sample(problem, np.random.default_rng([seed, 1]), row_count)
    encoder = Encoder.from_targets(loss, labels, reader.read_labelled("y", extra_labels))
    return encoder if truth is None else encoder.extend_classes(truth)


def _draw_fixed_samples(problem: Problem) -> list[tuple[Any, Any, Any]]:
    """Return training sets for seeds 0 and 1, or raise `BVError` if they are identical."""
    samples = [
        draw_sample(problem, np.random.default_rng(seed), problem.n_train) for seed in (0, 1)
    ]
    first_hashes, second_hashes = (hash_rows(X, y) for X, y, _ in samples)
    if (
        np.array_equal(first_hashes, second_hashes)
        and len(np.unique(first_hashes)) >= _MIN_DISTINCT_ROWS
    ):
        raise BVError(
            "sample returned the same training set twice, so the variance would be 0. Draw from "
            "its rng argument instead of a fixed seed."
        )
    return samples


def _prepare_data_set(learners: Sequence[Learner], X: Any, y: Any, options: Options) -> Inputs:
    """Return inputs that train on resamples of ``X`` and ``y``."""
    check_alignment(X, y, options)
    data_set = read_data_set(learners, X, y, options)
    X = data_set.X
    y = data_set.y
    labels = data_set.labels
    options = data_set.options
    row_count = len(labels)

    test_option = options.get("test")
    check_unit_count("rows", row_count, test_option is None and options.get("cv") is None)
    test = None
    test_set = None
    if test_option is not None:
        test = data_set.reader.read_test_set(X, labels, test_option, options)
        test_set = (test.X, test.comparable_labels)
        options = test.options
    losses = _resolve_call_losses(learners, labels, options, (test or data_set).opaque_targets)
    label_arrays = [labels] if test is None else [labels, test.labels]
    encoder = Encoder.from_targets(select_encoding_loss(losses), *label_arrays)
    # The row checks multiply small matrices, for which extra threads only add overhead.
    with limit_threads(1):
        comparable_labels = data_set.reader.read_comparable(y)
        layout = build_row_layout(X, comparable_labels, test_set, options, data_set.is_checked)
        entities = None
        if not data_set.is_pairwise:
            entities = build_entity_holdout(X, comparable_labels, test_set, layout, options)

    unit_codes = layout.measured_unit_codes
    if test is None:
        X_test = None
        row_indices = None if layout.uses_folds else layout.measured_indices
        measured = MeasuredRows(
            X=X,
            labels=labels,
            table_name="X",
            unit_codes=unit_codes,
            row_indices=row_indices,
            is_substituted=data_set.is_substituted,
            removal=data_set.removal,
            training_labels=labels,
        )
        holdouts = build_holdouts(losses, encoder, measured, options)
        splits = [] if options.get("cv") is None else [*layout.train_indices, *layout.test_indices]
        checksum = compute_checksum(layout.unit_codes, _truncate_checksum(holdouts), *splits)
    else:
        X_test = test.X
        _check_training_label_domain(losses, encoder, data_set)
        measured = MeasuredRows(
            X=X_test,
            labels=test.labels,
            is_substituted=test.is_substituted,
            table_name="X_test",
            unit_codes=unit_codes,
            training_labels=labels,
        )
        holdouts = build_holdouts(losses, encoder, measured, options)
        checksum = compute_checksum(X, labels, layout.unit_codes, _truncate_checksum(holdouts))

    check_class_order("truth", options.get("truth"), y, encoder.classes)
    inputs = Inputs(
        _build_data_source(data_set, X_test, layout, encoder, options),
        replace_checksum(holdouts, checksum),
        options,
        [*data_set.notes, *layout.notes],
        _select_noise_features(measured, options),
        block_note=layout.block_note,
        time_codes=layout.time_codes,
        has_time_gaps=data_set.has_time_gaps,
        entities=entities,
        kept_indices=None if data_set.removal is None else data_set.removal.kept_indices,
    )
    cause = layout.total_only_cause
    return inputs if cause is None else inputs.restrict_to_total(cause)


def _check_training_label_domain(
    losses: Sequence[AnyLoss], encoder: Encoder, data_set: DataSet
) -> None:
    """Raise `BVError` if a label that is trained on is outside the domain of one of ``losses``."""
    labels = substitute_labels("y", data_set.labels, ~data_set.is_informative)
    for loss in map(get_exact_loss, losses):
        targets = encoder.adapt_to_loss(loss).encode_targets("y", labels, len(labels))
        check_domain("y", targets, loss.target_domain)


def _build_data_source(
    data_set: DataSet,
    X_test: Any,
    layout: RowLayout,
    encoder: Encoder,
    options: Options,
) -> Source:
    """Return a source that resamples the training rows of each split in ``layout``."""
    X = data_set.X
    y = data_set.y
    labels = data_set.labels
    feature_count = estimate_feature_count(X) if data_set.is_pairwise else None
    fit_params = split_fit_params(options.get("fit_params") or {}, len(labels))
    has_groups = options.get("groups") is not None
    sources = []
    for train_indices, test_indices in zip_longest(layout.train_indices, layout.test_indices):
        unit_codes = layout.get_unit_codes(train_indices)
        class_codes = _encode_output_classes(encoder, labels[train_indices])
        if class_codes is not None:
            is_informative = data_set.is_informative[train_indices]
            check_training_classes(
                encoder,
                class_codes[is_informative],
                unit_codes[is_informative],
                layout.unit_name,
                layout.uses_folds,
            )
            # These rows can't represent their class in a training set, so they get another code.
            class_codes[~is_informative] = encoder.column_count
        scheme = SCHEMES[options["resampling"]](
            SamplingUnits(unit_codes, class_codes), layout.uses_folds, options["seed"]
        )
        if test_indices is not None:
            X_test = take_rows(X, test_indices)
        pool = None if len(train_indices) == len(labels) else train_indices
        sources.append(
            DataSource(
                X, y, X_test, scheme, *fit_params, has_groups, test_indices, pool, feature_count
            )
        )
    return sources[0] if len(sources) == 1 else SplitSource(sources, layout.split_positions)


def _encode_output_classes(encoder: Encoder, labels: Array) -> Array | None:
    """Return a code for each row and output that is unique to the (output, class) pair.

    Return None for a regression.
    """
    if not encoder.classes:
        return None
    codes = encoder.encode_labels("y", labels.reshape(len(labels), -1))
    return np.asarray(codes + np.arange(encoder.output_count) * len(encoder.classes))


def _resolve_call_losses(
    learners: Sequence[Learner],
    labels: Array,
    options: Options,
    opaque_targets: OpaqueTargets | None,
) -> list[AnyLoss]:
    """Return the losses in the ``loss`` option, or the default for ``learners`` and ``labels``."""
    model_kinds = {learner.kind for learner in learners if learner.kind}
    return resolve_losses(options.get("loss"), labels, model_kinds, opaque_targets)


def _truncate_checksum(holdouts: HoldoutsByLoss) -> list[int]:
    """Return the low 24 bits of the holdouts' checksum, as a column for `compute_checksum`.

    24 bits are exact in single precision. Baseline files depend on this format.
    """
    return [get_primary_holdout(holdouts).checksum % 2**24]


def _select_noise_features(measured: MeasuredRows, options: Options) -> Any:
    """Return the features of the ``measured`` rows if ``noise="estimate"``, and otherwise None."""
    return measured.select_features() if should_estimate_noise(options) else None
