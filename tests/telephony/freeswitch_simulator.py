"""Runs examples/freeswitch.lua in a real Lua, with this process as its `session`."""

import re
import subprocess
import tempfile
import wave
from pathlib import Path
from urllib.parse import urlencode

from harness.servers import IVR_KEY
from tests.telephony.callers import (
    CallEnded,
    PlatformSimulator,
    Recorder,
    is_dtmf_digit,
    parse_sip_headers,
)
from tests.telephony.stream_helpers import synthesize_recording

SCRIPT = Path(__file__).parents[2] / "examples" / "freeswitch.lua"
OPUS_RATE = 48_000

# Each method call is printed as a line, and the reply is evaluated as its Lua result.
SESSION = """
session = setmetatable({}, {__index = function(_, method)
  return function(_, ...)
    print(table.concat({method, ...}, "\\t"))
    io.flush()
    return load("return " .. io.read())()
  end
end})
"""


class FreeSwitchSimulator(PlatformSimulator):
    def run(self):
        self.variables, self.is_connected = {}, True
        with tempfile.TemporaryDirectory() as temporary_directory:
            config, script = (
                Path(temporary_directory, "curl"),
                Path(temporary_directory, "script.lua"),
            )
            config.write_text(f'user = "ivr:{IVR_KEY}"\nnoproxy = "*"\n')
            text = SCRIPT.read_text().replace("/tmp/", f"{temporary_directory}/")
            text = text.replace("/etc/freeswitch/callrouter.curl", str(config))
            url = next(self.servers).url + self.router.path
            script.write_text(SESSION + text.replace("http://127.0.0.1:8000/v1/routers/bank", url))
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(["lua5.2", script], **pipes, text=True) as lua:
                for request in lua.stdout:
                    print(
                        self.handle_request(*request.rstrip("\n").split("\t")),
                        file=lua.stdin,
                        flush=True,
                    )
            assert lua.returncode == 0 and not list(Path(temporary_directory).glob("*.wav"))
        if self.is_connected:
            self.caller.end_call("return", self.get_transfer_data())
        raise CallEnded

    def handle_request(self, method, *arguments):
        try:
            return self.execute_method(method, *arguments) or "nil"
        except CallEnded:
            self.is_connected = False
            return '""'

    def get_transfer_data(self):
        return parse_sip_headers(
            (name[len("sip_h_") :], value) for name, value in self.variables.items()
        )

    def execute_method(self, *request):
        match request:
            case ["get_uuid"]:
                return repr(self.caller.id)
            case ["getVariable", "caller_id_number"]:
                return repr(self.caller.number)
            case ["getVariable", "callrouter_form"]:
                return repr(urlencode(self.attributes)) if self.attributes else None
            case ["setVariable", name, value]:
                self.variables[name] = value
            case ["ready"]:
                return str(self.is_connected).lower()
            case ["streamFile", file]:
                with wave.open(file) as prompt:
                    assert prompt.getframerate() == 8000
                self.recorder, self.unread_keys = None, ""
            case ["recordFile", file, _, _, "2"]:
                self.recorder = self.recorder or Recorder(self.pop_turn())
                if is_dtmf_digit(caller_input := self.recorder.get_next_recording()):
                    self.unread_keys = caller_input[1:]
                    return f'on_input(nil, "dtmf", {{digit = "{caller_input[0]}"}})'
                assert "record_sample_rate" not in self.variables, "it shortens the silence limit"
                Path(file).write_bytes(synthesize_recording(caller_input, 2, OPUS_RATE))
            case ["getDigits", count, terminator, _]:
                keys = turn if is_dtmf_digit(turn := self.unread_keys or self.pop_turn()) else ""
                return repr(keys[: int(count)].removesuffix(terminator))
            case ["execute", "bridge", endpoint]:
                target = re.sub(r"^sofia/\w+/", "", endpoint)
                if number := re.fullmatch(r"(?:\{.* ww(\d+)'\})?loopback/(.*)/default", target):
                    target = f"tel:{number[2]}" + (f";ext={number[1]}" if number[1] else "")
                self.dial_target(target)
            case ["execute", "callcenter", queue]:
                self.dial_target(f"queue:{queue}")
            case ["transfer", number, "XML", "default"]:
                self.dial_target(f"tel:{number}")
            case ["hangup"]:
                self.caller.end_call("hang_up")
            case _:
                assert request[0] in ("answer", "setInputCallback", "sleep"), request
        return None

    def dial_target(self, target):
        if self.caller.record_transfer(target, self.get_transfer_data()):
            raise CallEnded
