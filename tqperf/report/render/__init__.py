"""The blocks of a `Document`, its three renderers and the look of charts. None of them knows a particular report."""
