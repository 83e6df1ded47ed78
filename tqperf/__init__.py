"""Where the time of a TransferQueue PUT or GET goes, and which commit made it slower."""

# Importing typing would take longer than all the rest of `import tqperf`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tqperf.profiling.session import profile

__version__ = "0.3.0.dev0"
__all__ = ["__version__", "profile"]


def __getattr__(name: str) -> object:
    if name == "profile":
        from tqperf.profiling.session import profile

        return profile
    raise AttributeError(f"module 'tqperf' has no attribute '{name}'")
