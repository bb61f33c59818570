"""The printed form of each public result, and the sentences that reports share with it."""

from collections.abc import Sequence
from typing import NamedTuple

from . import tables
from .diagnosis import diagnose
from .number_format import format_number
from .records import CurveRecord, DecompositionRecord, Record, StabilityRecord, SubsetRecord
from .text import format_table, join_lines

VARIANCE_EFFECT_DEFINITION = (
    "The variance effect is the total less the loss of the fits' mean prediction."
)
#: The maximum number of row positions in the sentence on the least stable rows.
_MAX_UNSTABLE_ROWS = 3
#: The maximum number of classes, and of slices, that a displayed result lists.
_MAX_DISPLAYED_SUBSETS = 5


class ResultLayout(NamedTuple):
    """What a result displays, as text or as HTML: its ``tables``, then the ``footer`` lines."""

    tables: Sequence[tables.Table]
    footer: Sequence[str] = ()


def format_result(record: Record) -> str:
    """Return the printed form of the result in ``record``. A decomposition lists its slices."""
    layout = build_layout(record, subset_kinds=("slice",))
    lines = [line for table in layout.tables for line in (*format_table(table), "")]
    return join_lines([*lines, *layout.footer])


def build_layout(record: Record, subset_kinds: Sequence[str] = ("class", "slice")) -> ResultLayout:
    """Return the layout of ``record``. A decomposition lists the worst of ``subset_kinds``."""
    match record["kind"]:
        case "decomposition":
            return _build_decomposition_layout(record, subset_kinds)
        case "comparison":
            footer = [
                f"{role}: {line}"
                for role in ("candidate", "incumbent")
                for line in (format_setup(record[role]), *record[role]["notes"])
            ]
            return ResultLayout([tables.build_comparison_table(record)], footer)
        case "curve":
            footer = [format_curve_setup(record), *record["notes"]]
            return ResultLayout([tables.build_curve_table(record)], footer)
        case "diversity":
            footer = [format_setup(record["decomposition"]), *record["decomposition"]["notes"]]
            return ResultLayout([tables.build_diversity_table(record)], footer)
        case "variance_sources":
            footer = [format_setup(record["decomposition"])]
            return ResultLayout([tables.build_source_table(record)], footer)


def _build_decomposition_layout(
    record: DecompositionRecord, subset_kinds: Sequence[str]
) -> ResultLayout:
    """Return the term table of ``record`` and its worst subsets, its setup, notes and diagnosis."""
    result_tables = [tables.build_decomposition_table(record)]
    for per in subset_kinds:
        subsets = [subset for subset in record["subsets"] if subset["per"] == per]
        if subsets:
            result_tables.append(_build_worst_subset_table(subsets, record["split"]))
    footer = _format_footer(record, seed_prefix="seed=", include_stability=True)
    diagnosis = diagnose(record)
    if diagnosis.sentence:
        footer.append(diagnosis.sentence)
    return ResultLayout(result_tables, footer)


def _build_worst_subset_table(subsets: Sequence[SubsetRecord], split: str) -> tables.Table:
    """Return a table of the ``subsets`` with the highest total or, without labels, variance."""
    term = "total" if "total" in subsets[0]["terms"] else "variance"
    ranked = sorted(subsets, key=lambda subset: -subset["terms"][term]["estimate"])
    table = tables.build_subset_table(ranked[:_MAX_DISPLAYED_SUBSETS], (), split)
    if len(ranked) > _MAX_DISPLAYED_SUBSETS:
        table[0][0] += f" (worst {_MAX_DISPLAYED_SUBSETS} of {len(ranked):,})"
    # The last column is for verdicts, which a result doesn't have.
    return [row[:-1] for row in table]


def format_decomposition_lines(
    record: DecompositionRecord, seed_prefix: str, include_stability: bool
) -> list[str]:
    """Return the lines of the term table of ``record``, then those of its setup and notes.

    ``seed_prefix`` is as in `format_setup`. ``include_stability`` adds the sentences on churn and
    instability.
    """
    table_lines = format_table(tables.build_decomposition_table(record))
    return [*table_lines, "", *_format_footer(record, seed_prefix, include_stability)]


def _format_footer(
    record: DecompositionRecord, seed_prefix: str, include_stability: bool
) -> list[str]:
    """Return the lines that `format_decomposition_lines` puts under the term table."""
    lines = []
    if record["split"] == "effect":
        lines.append(VARIANCE_EFFECT_DEFINITION)
    if include_stability:
        lines += describe_stability(record["stability"])
    lines += [format_setup(record, seed_prefix), describe_interval_coverage(record)]
    return lines + record["notes"]


def format_setup(record: DecompositionRecord, seed_prefix: str = "seed=") -> str:
    """Return the line that reproduces ``record``: its model, loss, number of fits and seed.

    ``seed_prefix`` is how the user sets the seed: "seed=" or "--bv-seed=".
    """
    method = record["method"]
    fits = f"{record['n_fits']} {'bootstrap fits' if method == 'bootstrap' else 'fits'}"
    if method in ("problem", "fresh"):
        fits += f" on fresh sets of {record['n_train']} rows"
    elif method != "predictions":
        fits += f" on {record['n_train']} of {record['n_rows']} rows"
    setup = f"{record['model']}, {record['loss_label']}, {fits}"
    if record["seed"] is not None:
        setup += f", {seed_prefix}{record['seed']}"
    return setup


def format_curve_setup(record: CurveRecord) -> str:
    """Return the line that gives a curve's model, loss and number of fits."""
    return f"{record['model']}, {record['loss_label']}, {record['n_fits']} fits for each value"


def describe_interval_coverage(record: DecompositionRecord) -> str:
    """Return a sentence on the sources of error that the intervals of ``record`` include."""
    if record["method"] == "problem":
        return "Intervals cover the population's value, the draw of test rows included."
    error_source = "other fits" if record["method"] == "predictions" else "another seed"
    return f"Intervals cover what {error_source} would change, not what other data would."


def describe_stability(record: StabilityRecord) -> list[str]:
    """Return a sentence each on the churn and the instability, where measured and positive.

    They restate the variance in the units of the predictions.
    """
    sentences = []
    churn = record["figures"].get("churn")
    if churn is not None and churn["estimate"] > 0:
        percentage = format_number(100 * churn["estimate"], 2)
        sentences.append(
            f"Fits on two training sets give {percentage}% of the rows different labels."
        )
    instability = record["figures"].get("instability")
    if instability is not None and instability["estimate"] > 0:
        sentences.append(
            f"From one training set to another, a row's {record['unit']} has a standard deviation "
            f"of up to {format_number(instability['estimate'], 2)}, in nine rows of ten."
        )
    return sentences


def describe_least_stable_rows(record: DecompositionRecord) -> str:
    """Return a sentence with the positions of the rows of highest variance, or "" if none has any.

    Rows of equal variance are listed all together or not at all, so that a tie doesn't read as a
    ranking.
    """
    ranked_rows = record["least_stable"]
    if not ranked_rows:
        return ""
    positions = [row["row"] for row in ranked_rows]
    tie_count = ranked_rows[0]["ties"]
    if tie_count > _MAX_UNSTABLE_ROWS:
        examples = ", ".join(positions[:_MAX_UNSTABLE_ROWS])
        return f"{tie_count:,} rows tie as the least stable, such as those at positions {examples}."
    listed_count = 0
    while listed_count < len(ranked_rows):
        tie_count = ranked_rows[listed_count]["ties"]
        if listed_count + tie_count > _MAX_UNSTABLE_ROWS:
            break
        listed_count += tie_count
    return f"Least stable rows, by position: {', '.join(positions[:listed_count])}."
