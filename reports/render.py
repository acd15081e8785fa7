"""Renders a report as HTML, Markdown and JUnit XML."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fnocheck.properties.engine.advice import GainMap
from fnocheck.properties.engine.evidence import Fit
from fnocheck.properties.mutants import MUTANTS

from . import text
from .colors import DATA_COLOR, THEORY_COLOR
from .commands import CommandFormatter
from .rate_plot import lay_out_rate_plot
from .report import Report
from .skipped_checks import format_skipped_claim, list_skip_reasons

RENDERED_FILE_NAMES = ("junit.xml", "report.md", "report.html")


def render_report(file_name: str, report: Report, report_directory: Path) -> str:
    """Return the content of one of `RENDERED_FILE_NAMES`. The commands in it refer to `report_directory`."""
    commands = CommandFormatter(report, report_directory)
    return render_template(file_name, report=report, commands=commands, all_mutants=MUTANTS.values())


def render_template(file_name: str, **variables: object) -> str:
    """Render the template of `file_name`. Every value is escaped for the file's format, so none can act as markup."""
    template = _create_environment(file_name.endswith(".md")).get_template(f"{file_name}.jinja")
    return text.escape_unprintable(template.render(**variables))


@cache
def _create_environment(is_markdown: bool) -> Environment:
    environment = Environment(
        loader=PackageLoader("fnocheck.reports"),
        autoescape=not is_markdown,
        finalize=_escape_markdown_value if is_markdown else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        compute_bar_percentage=text.compute_bar_percentage,
        format_case_count=text.format_case_count,
        format_code_block=text.format_code_block,
        format_measurement=text.format_measurement,
        format_ratio=text.format_ratio,
        format_skipped_claim=format_skipped_claim,
        lay_out_rate_plot=lay_out_rate_plot,
        list_skip_reasons=list_skip_reasons,
        plot_gains=_plot_gains,
        plot_rate=_plot_rate,
        typeset_statement=text.typeset_statement,
    )
    return environment


def _escape_markdown_value(value: object) -> str:
    return value if isinstance(value, Markup) else text.escape_markdown(str(value))


def _plot_rate(fit: Fit) -> Markup:
    return Markup(render_template("rate.svg", fit=fit, data_color=DATA_COLOR, theory_color=THEORY_COLOR))


def _plot_gains(gain_map: GainMap) -> Markup:
    from .plots import plot_gains  # matplotlib takes half a second to import

    return Markup(plot_gains(gain_map))
