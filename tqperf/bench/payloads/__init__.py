"""Seeded payloads: their layout, their content, and the check of what comes back."""
