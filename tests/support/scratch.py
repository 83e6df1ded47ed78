"""A scratch copy of the installed TransferQueue, in which faults and delays are planted."""

import re
import shutil
import subprocess
import textwrap
from importlib.util import find_spec
from pathlib import Path

MANAGER = "storage/managers/base.py"
UNITS = "storage/managers/simple_storage_manager.py"
UNIT = "storage/simple_storage.py"
CONTROLLER = "controller.py"
MESSAGES = "utils/zmq_utils.py"
MOONCAKE = "storage/clients/mooncake_client.py"


class Scratch:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.package = self.folder / "transfer_queue"
        installed = Path(find_spec("transfer_queue").origin).parent
        shutil.copytree(installed, self.package, ignore=shutil.ignore_patterns("__pycache__"))

    def plant(self, module, function, code):
        """Makes `code` the first thing that every function of that name in the module does."""
        path = self.package / module

        def insert(match):
            return match[0] + textwrap.indent(textwrap.dedent(code).strip() + "\n", match[1] + "    ")

        text, count = re.subn(rf"(?ms)^( *)(?:async )?def {function}\(.*?:\n", insert, path.read_text())
        assert count, f"{module} has no function {function}"
        path.write_text(text)
        return self

    def replace(self, module, old, new):
        path = self.package / module
        assert old in path.read_text(), f"{module} has no {old}"
        path.write_text(path.read_text().replace(old, new))
        return self

    def append(self, module, code):
        with (self.package / module).open("a") as file:
            file.write("\n" + textwrap.dedent(code))
        return self

    def commit(self, subject):
        """Commits everything, in a new repository if need be, and returns the commit's id."""
        git = ["git", "-C", self.folder, "-c", "user.name=tqperf", "-c", "user.email=tqperf@example.invalid"]
        for arguments in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-q", "--allow-empty", "-m", subject]):
            subprocess.run([*git, *arguments], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
