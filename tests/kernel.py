"""A real Jupyter kernel, driven as a notebook's front end drives it."""

import re
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from jupyter_client.session import Session

SECONDS = 240


@dataclass
class Ran:
    """What a cell did. `text` is all that it printed, showed and raised, as plain text."""

    status: str = ""  # ok, error, or aborted when an earlier cell failed
    text: str = ""
    shown: list = field(default_factory=list)  # the mime bundles
    replacement: str | None = None  # the text that the kernel asks to put in the cell

    @property
    def html(self):
        return "".join(data.get("text/html", "") for data in self.shown)


class Kernel:
    def __init__(self, folder):
        # With no folders to search, "python3" is this interpreter.
        self.manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self.manager.start_kernel(cwd=str(folder))
        self._connect()

    def reconnect(self):
        """As when the notebook is closed and opened again: the kernel stays."""
        self.client.stop_channels()
        self._connect()

    def _connect(self):
        self.client = self.manager.client(session=Session(key=self.manager.session.key))
        self.client.start_channels()
        self.client.wait_for_ready(SECONDS)

    def run(self, code, typed=()):
        """Run a cell. `typed` answers its prompts, such as a debugger's."""
        ran, typed = Ran(), list(typed)
        reply = self.client.execute_interactive(
            code,
            timeout=SECONDS,
            allow_stdin=True,
            output_hook=lambda message: _note(ran, message),
            stdin_hook=lambda message: self.client.input(typed.pop(0) if typed else "q"),
        )
        return _finish(ran, reply)

    def ok(self, code):
        """The text of a cell that must not fail."""
        ran = self.run(code)
        assert ran.status == "ok", ran.text
        return ran.text

    def run_all(self, cells, interrupt_on=None):
        """Queue the cells at once, as Run All does. Interrupts when `interrupt_on` is printed."""
        runs = {self.client.execute(code, allow_stdin=False): Ran() for code in cells}
        busy = set(runs)
        while busy:
            message = self.client.get_iopub_msg(timeout=SECONDS)
            if (parent := message["parent_header"].get("msg_id")) in runs:
                _note(runs[parent], message)
                if message["content"].get("execution_state") == "idle":
                    busy.discard(parent)
                if interrupt_on and interrupt_on in runs[parent].text:
                    interrupt_on = None
                    self.manager.interrupt_kernel()
        while not all(ran.status for ran in runs.values()):
            reply = self.client.get_shell_msg(timeout=SECONDS)
            _finish(runs.get(reply["parent_header"]["msg_id"], Ran()), reply)
        return list(runs.values())

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(SECONDS)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


def _note(ran, message):
    content = message["content"]
    if message["msg_type"] == "stream":
        ran.text += content["text"]
    elif message["msg_type"] in ("display_data", "execute_result"):
        ran.shown.append(content["data"])
        ran.text += content["data"].get("text/plain", "") + "\n"
    elif message["msg_type"] == "error":
        ran.text += "\n".join(content["traceback"]) + "\n"


def _finish(ran, reply):
    ran.status, ran.text = reply["content"]["status"], re.sub(r"\x1b\[[\d;]*m", "", ran.text)
    for payload in reply["content"].get("payload", []):
        if payload["source"] == "set_next_input" and payload["replace"]:
            ran.replacement = payload["text"]
    return ran
