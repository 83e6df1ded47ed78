"""What the embedded Ray runs before each worker, in place of its own script of this name, by which it knows it.

Ray's script imports Ray only to set some variables, which takes longer than all the rest of a forked worker's start. So
this one does that much for a worker that is to be forked, and leaves any other to Ray's.
"""

import argparse
import json
import os
import shlex
import sys
from importlib.util import find_spec


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context", default="{}")
    parser.add_argument("--language")
    options, worker = parser.parse_known_args()
    context = {key: value for key, value in json.loads(options.context).items() if value}
    launcher, variables = shlex.split(context.pop("py_executable", "")), context.pop("env_vars", {})
    is_forked = any(word.endswith("/fork_server.py") for word in launcher)
    # Ray has its own rules for a value that refers to another variable.
    if is_forked and not context and not any("$" in value for value in variables.values()):
        os.execve(launcher[0], [*launcher, *worker], os.environ | variables)
    ray = find_spec("ray")
    assert ray and ray.origin
    script = os.path.join(os.path.dirname(ray.origin), "_private", "workers", "setup_worker.py")
    os.execv(sys.executable, [sys.executable, script, *sys.argv[1:]])


if __name__ == "__main__":
    main()
