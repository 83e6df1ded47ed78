"""Probes that time TransferQueue from outside, and the attribution of their spans to stages."""
