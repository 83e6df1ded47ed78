"""Renderers. They draw computed results and compute nothing."""
