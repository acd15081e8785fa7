"""Executes claims: planning, subject loading, worker processes, shards, reproducers and report directories.

This package imports none of its modules, so that `process_context` and `report_directory` load without the claims.
"""
