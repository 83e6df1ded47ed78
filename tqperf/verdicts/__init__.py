"""What the numbers mean: comparisons, growth, ceilings and changes in the history."""
