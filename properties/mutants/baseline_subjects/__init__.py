"""Correct subjects in the styles of third-party code. Each subject mutant and control is one edit of their source.

That source is executed outside this package, so these modules import absolutely.
"""
