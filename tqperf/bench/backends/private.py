"""Gives a session's TransferQueue actor names of its own, without changing the package.

TransferQueue finds its controller under one fixed name, so a Ray cluster could otherwise hold only one, and any job's
`tq.init` would join it.

So several live in one cluster, and another job's `tq.init` never joins them. If another job's TransferQueue is already
running, tqperf warns of the noise and leaves it alone.
"""

from typing import Any


def namespace_of(token: str) -> str:
    return f"tqperf-session-{token}"


def confine_names(namespace: str) -> None:
    """From now on, every named actor that this process creates or looks up is in `namespace`."""
    import ray

    module: Any = ray
    options, get_actor = module.actor.ActorClass.options, module.get_actor

    def private_options(actor_class: Any, **chosen: Any) -> Any:
        return options(actor_class, **(chosen | {"namespace": namespace} if chosen.get("name") else chosen))

    def private_get_actor(name: str, *_: Any, **__: Any) -> Any:
        return get_actor(name, namespace=namespace)

    module.actor.ActorClass.options, module.get_actor = private_options, private_get_actor
