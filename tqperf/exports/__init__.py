"""Runs, profiles and the history in the formats of other tools."""
