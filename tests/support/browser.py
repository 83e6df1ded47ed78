"""Headless Chromium, driven over its debugging protocol."""

import base64
import itertools
import json
import os
import signal
import subprocess
import urllib.request
from contextlib import contextmanager

from websockets.sync.client import connect

from support.programs import need_program
from support.waiting import wait_for

RENDERED_CHARTS = "[...document.images].filter(i => i.src.startsWith('data:image/png') && i.naturalWidth > 500).length"
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --disable-dev-shm-usage --hide-scrollbars --remote-debugging-port=0"
)


class Page:
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()

    def send(self, method, **parameters):
        sent = next(self._ids)
        self._socket.send(json.dumps({"id": sent, "method": method, "params": parameters}))
        while (answer := json.loads(self._socket.recv(timeout=60))).get("id") != sent:
            pass
        return answer.get("result", {})

    def open(self, url, width=1400, height=1200):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.send("Page.navigate", url=url)
        self.wait_for("location.href != 'about:blank' && document.readyState == 'complete'")

    def evaluate(self, script):
        return self.send("Runtime.evaluate", expression=script, returnByValue=True).get("result", {}).get("value")

    def wait_for(self, script):
        return wait_for(lambda: self.evaluate(script), script, seconds=60)

    def click(self, selector):
        """In the middle of an element, as a mouse would."""
        element = f"document.querySelector({json.dumps(selector)})"
        self.wait_for(f"Boolean({element})")
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getClientRects()[0].toJSON()")
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def choose_file(self, selector, path):
        element = f"document.querySelector({json.dumps(selector)})"
        self.wait_for(f"Boolean({element})")
        handle = self.send("Runtime.evaluate", expression=element)["result"]["objectId"]
        self.send("DOM.setFileInputFiles", files=[str(path)], objectId=handle)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))


@contextmanager
def browser(folder):
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [need_program("chromium"), *_FLAGS.split(), *as_root, f"--user-data-dir={folder}", "about:blank"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)

    def page_address():
        port = (folder / "DevToolsActivePort").read_text().partition("\n")[0]
        targets = json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/json", timeout=10))
        return next((target["webSocketDebuggerUrl"] for target in targets if target["type"] == "page"), None)

    try:
        with connect(
            wait_for(page_address, "Chromium"), max_size=None, proxy=None, open_timeout=60, ping_interval=None
        ) as socket:
            yield Page(socket)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def follow(page, address, selector):
    """Open a page, click on an element, and return the heading of where that leads."""
    page.open(address)
    page.click(selector)
    return page.wait_for(f"location.href != {json.dumps(address)} && document.querySelector('h1')?.textContent")
