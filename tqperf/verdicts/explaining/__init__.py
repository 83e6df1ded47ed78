"""Why a time is what it is. `verdicts.assessment` gathers the explanations of a run."""
