"""The stored runs as series over time. `verdicts.changes` finds the changes in them."""
