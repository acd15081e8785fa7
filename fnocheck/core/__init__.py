"""The array types and exceptions that the adapters share with the claims. This is the lowest import layer."""
