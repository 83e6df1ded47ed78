"""OmegaConf's `${…}`, within limits, and with an account of what came from the environment."""

import os
import threading
from collections.abc import Callable
from typing import Any, Self

from omegaconf import OmegaConf, base
from omegaconf.grammar_visitor import GrammarVisitor

from tqperf.errors import InputError
from tqperf.redaction import was_hidden

Key = tuple[str, ...]

_MOST_FOLLOWED = 1_000
_MOST_CHARACTERS = 100_000
_one_at_a_time = threading.Lock()


class Interpolation:
    """Inside, each `${…}` is counted whenever OmegaConf follows it, which it also does to merge an override.

    Ten lines can stand for gigabytes. OmegaConf has neither a limit nor a hook, so its visitor is replaced meanwhile.
    """

    def __init__(self) -> None:
        self.variables: list[str] = []  # the values that were read from the environment
        self.from_environment: dict[Key, Any] = {}  # the settings that hold them
        self._followed = self._characters = 0

    def __enter__(self) -> Self:
        _one_at_a_time.acquire()
        vars(base)["GrammarVisitor"] = self._visitor
        return self

    def __exit__(self, *_: object) -> None:
        vars(base)["GrammarVisitor"] = GrammarVisitor
        _one_at_a_time.release()
        self._check()  # OmegaConf swallows some errors, and rewords the rest

    def resolved(self, config: Any, key: Key = ()) -> Any:
        """`config` as plain data."""
        if OmegaConf.is_dict(config):
            return {str(name): self._child(config, name, (*key, str(name))) for name in config}
        if OmegaConf.is_list(config):
            return [self._child(config, index, key) for index in range(len(config))]
        if was_hidden(config):
            raise InputError(f"The value of '{'.'.join(key)}' was hidden, and cannot be used again. Give the real one.")
        return config

    def _child(self, config: Any, name: Any, key: Key) -> Any:
        known = len(self.variables)
        child = config[name]
        tainted = len(self.variables) > known
        value = self.resolved(child, key)
        if tainted:
            self.from_environment[key] = [self.from_environment[key], value] if key in self.from_environment else value
        return value

    def _visitor(
        self,
        node_interpolation_callback: Callable[..., Any],
        resolver_interpolation_callback: Callable[..., Any],
        **options: Any,
    ) -> Any:
        def follow(*arguments: Any) -> Any:
            return self._counted(node_interpolation_callback(*arguments))

        def call(name: str, args: tuple[Any, ...], args_str: tuple[str, ...]) -> Any:
            if name == "oc.create":
                raise InputError("oc.create would read YAML without limits. Write the value out, or use oc.decode.")
            if name == "oc.env" and args and args[0] in os.environ:
                self.variables.append(os.environ[args[0]])
            return self._counted(resolver_interpolation_callback(name=name, args=args, args_str=args_str))

        def visit(tree: Any) -> Any:
            self._counted(tree.getText(), followed=0)  # a text is parsed anew each time
            return tree.accept(visitor)

        visitor: Any = GrammarVisitor(follow, call, **options)
        visitor.visit = visit
        return visitor

    def _counted(self, value: Any, followed: int = 1) -> Any:
        self._followed += followed
        self._characters += len(str(value))
        self._check()
        return value

    def _check(self) -> None:
        if self._followed > _MOST_FOLLOWED or self._characters > _MOST_CHARACTERS:
            raise InputError(
                f"The suite's ${{…}} multiply past the limit of {_MOST_FOLLOWED:,}, or of {_MOST_CHARACTERS:,} "
                "characters, when they are spelled out."
            )
