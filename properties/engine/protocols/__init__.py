"""The subject interface, as one Protocol for each method.

A subject needs no base class: it implements a Protocol by having the method. All arguments are passed by position, and
arrays are NumPy arrays in the subject's dtype. A method skips an unsupported case by raising NotImplementedError.
"""
