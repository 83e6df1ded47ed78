"""Statistics as pure functions over plain sequences."""
