"""Readers of data files: arrays, their axes and layouts, and generating vectors."""
