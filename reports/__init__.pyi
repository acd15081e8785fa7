from .report import Report, build_report, read_report

__all__ = ["Report", "build_report", "read_report"]
