"""The typed suite schema and the shipped suites."""
