"""The HTML report: one self-contained page, which needs no network access and no JavaScript."""

import re

import jinja2

from . import html_charts, number_format, result_text, summary, summary_rows, tables, verdicts
from .diagnosis import diagnose
from .labels import get_term_label
from .plots import TERM_COLORS
from .records import RunRecord, get_guarded_decomposition
from .text import escape_control_characters

#: The C0 and C1 control characters, other than tab and newline. Autoescaping leaves them in place.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def render_report(run: RunRecord) -> str:
    """Render ``run`` with the template ``report.html``, failed tests first."""
    tests, outcome_counts = summary.sort_and_count_outcomes(run["tests"])
    checks = [check for test in tests for check in summary.collect_checks(test["results"])]
    template = _create_environment().get_template("report.html")
    page = template.render(
        run=run,
        tests=tests,
        outcome_counts=outcome_counts,
        status_explanations=verdicts.explain_statuses(map(verdicts.format_status, checks)),
    )
    return _CONTROL_CHARACTERS.sub(lambda match: escape_control_characters(match[0]), page)


def _create_environment() -> jinja2.Environment:
    """Create an autoescaping Jinja environment, whose globals have their Python names."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        html_charts=html_charts,
        number_format=number_format,
        result_text=result_text,
        summary=summary,
        summary_rows=summary_rows,
        tables=tables,
        verdicts=verdicts,
        diagnose=diagnose,
        escape_control_characters=escape_control_characters,
        get_guarded_decomposition=get_guarded_decomposition,
        get_term_label=get_term_label,
        TERM_COLORS=TERM_COLORS,
    )
    return environment
