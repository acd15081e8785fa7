"""The HTML page, the JSON file and the terminal output of `fnocheck reproduce`."""

import base64
import statistics
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fnocheck.output import Output, match_text
from fnocheck.reports.console import print_line

from .results import Reproduction, VariantResult

PUBLISHED_RESULTS = {
    (1, "FNO", 9): (370850, 2.74e-2, 5.82e-4, 7092),
    (1, "FNO-LAT", 9): (370850, 2.78e-2, 3.43e-4, 6669),
    (1, "FNO-HC", 9): (35010, 2.99e-2, 1.13e-3, 4039),
    (1, "FNO-HC-LAT", 9): (35010, 2.93e-2, 3.46e-4, 3838),
    (2, "FNO", 3): (51362, 2.88e-2, 4.05e-4, None),
    (2, "FNO-HC-LAT", 9): (35010, 2.85e-2, 4.02e-4, None),
}
"""The paper's parameter count, mean error, standard deviation and seconds on a P100, by table, variant and M."""

REPRODUCTION_FILES = {
    "reproduction.json": match_text('{"format":', '"preset":', '"device":', '"protocol":', '"tables":'),
    "reproduction.html": match_text("<title>The lattice paper's experiments</title>", "<p>Preset <b>"),
}

Row = dict[str, Any]


def write_reproduction(result: Reproduction, directory: Path) -> None:
    """Write reproduction.json and reproduction.html, and print one line for each model."""
    table_rows = [_summarize_variant(variant) for variant in result.tables]
    dimension_rows = [_summarize_variant(variant) for variant in result.dimension]
    page = _render_page(result, table_rows, dimension_rows)
    output = Output(directory.absolute(), REPRODUCTION_FILES)
    output.write("reproduction.json", result.model_dump_json())
    output.write("reproduction.html", page)
    for title, rows in (("d = 2", table_rows), ("d = 4", dimension_rows)):
        for row in rows:
            print_line(
                f"{title} {row['variant']:11} M = {row['bound']:<3}{row['points']:6} points {row['parameters']:8} "
                f"parameters, error {row['error']:.2e}, {row['seconds']:.0f} s"
            )
    print_line(f"Report: {directory / 'reproduction.html'}")


def _summarize_variant(result: VariantResult) -> Row:
    """Return the sizes of the model, and the statistics of its runs."""
    errors = [run.test_error for run in result.runs]
    return result.runs[0].model_dump(include={"modes", "points", "parameters"}) | {
        "variant": result.variant,
        "bound": result.bound,
        "error": statistics.mean(errors),
        "deviation": statistics.stdev(errors) if len(errors) > 1 else None,
        "seconds": statistics.mean(run.seconds for run in result.runs),
    }


def _render_page(result: Reproduction, table_rows: list[Row], dimension_rows: list[Row]) -> str:
    from .plots import plot_dimension_study, plot_paper_figures

    tables: dict[int, list[Row]] = {}
    images = {}
    if table_rows:
        rows_by_model = {(row["variant"], row["bound"]): row for row in table_rows}
        for (number, variant, bound), published in PUBLISHED_RESULTS.items():
            tables.setdefault(number, []).append(rows_by_model[variant, bound] | {"published": published})
        images = plot_paper_figures(result.fields, table_rows)
    if dimension_rows:
        images["dimension"] = plot_dimension_study(dimension_rows)
    environment = Environment(
        loader=PackageLoader("fnocheck.workflows.lattice"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("reproduction.html.jinja").render(
        result=result,
        tables=tables,
        dimension=dimension_rows,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
    )
