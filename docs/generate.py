"""Write the files that are derived from the source: three pages about the claims, and the report's JSON Schema."""

import json
import re
from collections import defaultdict
from pathlib import Path

from fnocheck.properties import CLAIMS, Claim, select_claims
from fnocheck.properties.engine.interface import uses_public_protocol
from fnocheck.properties.families import Family
from fnocheck.reports.report import build_schema

_NOTICE = "<!-- Generated from the claims by `make docs`. -->"
_NUMBER = r"[0-9A-F]+(?:\.[0-9]+)?\b"
_CITATION_PATTERN = re.compile(
    rf"(Assumption|Corollary|Definition|Lemma|Proposition|Remark|Theorem)s? ({_NUMBER})(?: and ({_NUMBER}))?"
)
_ERRATUM_CLASSES = {
    Family.ERRATA: "A printed statement or proof step is false, and the example is a counterexample.",
    Family.MISPRINTS: "A formula or number is off by a constant or a symbol. The correction changes no conclusion.",
    Family.REMARKS: "Nothing printed is false. The example shows a limit that a reader could overlook.",
}


def group_claims_by_result(topic: str) -> dict[str, list[str]]:
    """Map each numbered result of the paper on `topic` to the ids of the claims that cite it, in the paper's order."""
    claim_ids = defaultdict(list)
    for claim in select_claims([f"{topic}.*"]):
        for kind, *numbers in _CITATION_PATTERN.findall(claim.source):
            for number in filter(None, numbers):
                section, _, item = number.partition(".")
                claim_ids[section, int(item or 0), f"{kind} {number}"].append(claim.id)
    return {key[-1]: claim_ids[key] for key in sorted(claim_ids)}


def render_results() -> str:
    """Return the page that lists the claims for each numbered result."""
    return f"""# The papers' results and their claims

{_NOTICE}

The tables name the claims that check each numbered result. `fnocheck explain ID` prints a claim's statement,
hypotheses and extremal cases. [The catalogue](catalogue.md) also has the claims that cite an equation or a section.

## Picard paper

[How the Picard FNO works](picard-theory.md#the-theorems) summarises these results. The appendices restate results of
the main text, and the claims cite the main text: Lemmas C.1 and C.2 are 4.1 and 4.2, Theorem E.1 is 6.1, and F.4, F.7
and F.8 are 7.2, 7.3 and 7.4. Definition 7.1 is the short form of F.1.

{_render_result_table("picard")}

## Lattice paper

[How the lattice FNO works](lattice-theory.md#the-theorems) summarises these results.

{_render_result_table("lattice")}
"""


def render_errata() -> str:
    """Return the page of errata, with one section for each class."""
    sections = []
    table_rows = []
    for family, meaning in _ERRATUM_CLASSES.items():
        claims = [claim for claim in CLAIMS.values() if claim.family == family]
        title = family.removesuffix(" in the paper").removesuffix(" on the paper")
        table_rows.append(f"| [{title}](#{title.lower().replace(' ', '-')}) | {len(claims)} | {meaning} |\n")
        sections.append(f"## {title}\n")
        sections += (
            f"### {claim.source}\n\n{_format_statement(claim.statement)}\n\n"
            f"Hypotheses of the example: {_format_statement(claim.hypotheses)}\n\n"
            f"```sh\nfnocheck run {claim.id}\n```\n"
            for claim in claims
        )
    return f"""# Errata

{_NOTICE}

This page is for readers of the papers, and uses their notation; see [the Picard FNO](picard-theory.md) and
[the lattice FNO](lattice-theory.md). Each entry says what the paper prints, and has an example that runs as a claim.
The claim passes if the example is confirmed. None of the errors affects the Picard paper's main theorems on the torus.
The classes are model-labelled.

| Class | Entries | Meaning |
|---|---|---|
{"".join(table_rows)}
""" + "\n".join(sections)


def render_catalogue() -> str:
    """Return the page of all claims, with one table for each topic and family."""
    rows_by_title = defaultdict(list)
    for claim in CLAIMS.values():
        topic = claim.id.partition(".")[0]
        row = f"| `{claim.id}` | {claim.kind} | {_format_requirements(claim)} | {_format_statement(claim.statement)} |"
        rows_by_title[f"{topic.capitalize()}: {claim.family}"].append(row)
    header = "| Claim | Kind | Subject | Statement |\n|---|---|---|---|\n"
    return f"""# The catalogue of claims

{_NOTICE}

The column "Subject" names the methods that [your subject](subjects.md) needs for a claim. "Built in" marks a claim
about fnocheck's own models, and "none" a claim about the mathematics alone. The statements use the symbols of
[the Picard paper](picard-theory.md) and [the lattice paper](lattice-theory.md). `fnocheck explain ID` prints a claim's
source and hypotheses.
""" + "".join(f"\n## {title}\n\n{header}" + "\n".join(rows) + "\n" for title, rows in rows_by_title.items())


def _render_result_table(topic: str) -> str:
    rows = ["| Result | Claims |", "|---|---|"]
    for result, claim_ids in group_claims_by_result(topic).items():
        rows.append(f"| {result} | {', '.join(f'`{claim_id}`' for claim_id in claim_ids)} |")
    return "\n".join(rows)


def _format_requirements(claim: Claim) -> str:
    if not claim.needs:
        return "none"
    return ", ".join(f"`{name}`" for name in claim.needs) if uses_public_protocol(claim) else "built in"


def _format_statement(statement: str) -> str:
    """Return `statement` as Markdown, with special characters escaped and claim ids marked as code."""
    escaped = re.sub(r"[|*<\[]|(?<!\w)_", r"\\\g<0>", statement)
    return re.sub(r"\b(picard|lattice)\.\w+", r"`\g<0>`", escaped)


PAGE_RENDERERS = {"results.md": render_results, "errata.md": render_errata, "catalogue.md": render_catalogue}

if __name__ == "__main__":
    schema_text = json.dumps(build_schema(), indent=1) + "\n"
    Path(__file__).with_name("report.schema.json").write_text(schema_text, encoding="utf-8")
    for file_name, render_page in PAGE_RENDERERS.items():
        Path(__file__).with_name(file_name).write_text(render_page(), encoding="utf-8")
