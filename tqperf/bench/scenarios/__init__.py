"""What the clients do: the cycle, or a script of calls for `rl-step`, `stream` and a profile."""
