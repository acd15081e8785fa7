"""Claims about a third-party time stepper. The claims about a Picard FNO of any scheme use the same checks."""
