"""Subjects for torch modules and for third-party packages.

Each third-party adapter imports its package, which the extra of that name installs.
"""
