"""The Arrow schemas and the store."""
