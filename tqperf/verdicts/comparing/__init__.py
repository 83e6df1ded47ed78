"""Whether one side is slower than another. `verdicts.compare` gives the verdict."""
