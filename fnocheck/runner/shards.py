"""Merges the reports of the shards of one run."""

from collections.abc import Sequence

from ..reports.plan import Shard
from ..reports.report import Report, compute_verdict


def merge_shards(reports: Sequence[Report]) -> Report:
    """Return the report of the complete run. Raise ValueError unless `reports` has each of its shards exactly once."""
    shards = [_get_shard(report) for report in reports]
    for report in reports[1:]:
        _validate_same_run(reports[0], report)
    _validate_indices(shards)
    claims = [claim for report in reports for claim in report.claims]
    planned_ids = shards[0].whole
    if sorted(claim.id for claim in claims) != sorted(planned_ids):
        raise ValueError("the shards do not contain each planned claim once")
    claims.sort(key=lambda claim: planned_ids.index(claim.id))
    merged_report = reports[0].model_copy(
        update={
            "shard": None,
            "claims": claims,
            "advice": next(report.advice for report in reports if _get_shard(report).index == 1),
            "complete": all(report.complete for report in reports),
            "started": min(report.started for report in reports),
            "seconds": round(sum(report.seconds for report in reports), 1),
        }
    )
    verdict_fields = compute_verdict(merged_report, claims, None, is_finished=merged_report.complete)
    return merged_report.model_copy(update=verdict_fields)


def _get_shard(report: Report) -> Shard:
    if report.shard is None:
        raise ValueError(
            f"a report is not that of a shard, or its run stopped before it was planned. {report.problem or ''}"
        )
    return report.shard


def _validate_same_run(first_report: Report, report: Report) -> None:
    expected = _describe_run(first_report)
    actual = _describe_run(report)
    for name in expected | actual:
        if actual.get(name) != expected.get(name):
            values = f"{expected.get(name)!s:.70} and {actual.get(name)!s:.70}"
            raise ValueError(f"the shards belong to different runs; they differ in {name}: {values}")


def _validate_indices(shards: Sequence[Shard]) -> None:
    shard_count = shards[0].count
    indices = [shard.index for shard in shards]
    for index in range(1, min(shard_count, len(shards) + 1) + 1):  # a file may state any count
        if index not in indices:
            raise ValueError(f"shard {index}/{shard_count} is missing")
        if indices.count(index) > 1:
            raise ValueError(f"shard {index}/{shard_count} is given twice")


def _describe_run(report: Report) -> dict[str, object]:
    """Return the values that all shards of a run share. Python's version may differ between the machines of a run."""
    shard = _get_shard(report)
    return {
        **vars(report.options),
        "patterns": report.patterns,
        "the number of shards": shard.count,
        "claims": shard.whole,
        "the subject's source": report.source_hash,
        "the known failures": report.known and report.known.sha256,
        **{f"the version of {name}": version for name, version in report.versions.items() if name != "python"},
    }
