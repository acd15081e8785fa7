"""The definition of a claim, the subject interface, and the code that evaluates one claim. It contains no theorem."""
