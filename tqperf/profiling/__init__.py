"""Records the TransferQueue calls of any program. These modules load inside that program, so they stay light."""
