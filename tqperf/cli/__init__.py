"""One module per command. Heavy imports happen only when a command runs."""
