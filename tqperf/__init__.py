"""Where the time of a TransferQueue PUT or GET goes, and which commit made it slower."""

__version__ = "0.1.0"
