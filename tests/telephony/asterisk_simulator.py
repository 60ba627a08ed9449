"""A minimal Asterisk 22.9 simulator that runs examples/asterisk/callrouter.conf."""

import operator
import re
import secrets
import subprocess
import tempfile
import wave
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from harness.servers import IVR_KEY
from tests.telephony.audiosocket import AudioSocketClient
from tests.telephony.callers import (
    HANG_UP,
    CallEnded,
    PlatformSimulator,
    Recorder,
    is_dtmf_digit,
    is_hang_up,
)
from tests.telephony.stream_helpers import synthesize_recording

DIALPLAN = Path(__file__).parents[2] / "examples" / "asterisk" / "callrouter.conf"


def read_dialplan():
    """Return the globals, and the (label, application, argument) lines of each extension."""
    settings, extensions = {}, {}
    for text in DIALPLAN.read_text().splitlines():
        text = text.partition(";")[0].strip()
        if step := re.fullmatch(
            r"(?:exten => (\w+),1|same => n(?:\((\w+)\))?),(\w+)\((.*)\)", text
        ):
            if step[1]:
                steps = extensions[step[1]] = []
            steps.append(step.groups()[1:])
        elif text.startswith("["):
            assert text.endswith("]"), "(+) fails where no such section came before"
        elif text:
            name, value = re.fullmatch(r"([A-Z_]+)=(.*)", text).groups()
            settings[name] = value
    return settings, extensions


def evaluate_expression(expression):
    if " & " in expression:
        return int(all(map(evaluate_expression, expression.split(" & "))))
    left, sign, right = re.fullmatch(r'("[^"]*"|-?\d+) (\S+) ("[^"]*"|\d+)', expression).groups()
    if sign in ("=", "!="):
        return int((left == right) == (sign == "="))
    return int({"-": operator.sub, "<": operator.lt, ">": operator.gt}[sign](int(left), int(right)))


class AsteriskSimulator(PlatformSimulator):
    extension = "socket"

    def run(self):
        self.variables, self.extensions = read_dialplan()
        with tempfile.TemporaryDirectory() as temporary_directory:
            config = Path(temporary_directory, "curl")
            config.write_text(f'user = "ivr:{IVR_KEY}"\nnoproxy = "*"\n')
            curl = re.sub(r"-K \S+", f"-K {config}", self.variables["CALLROUTER_CURL"])
            self.variables |= {
                "CALLROUTER_CURL": curl,
                "CALLROUTER_AUDIO_DIRECTORY": temporary_directory,
            }
            self.variables |= {"CALLROUTER_KEY": IVR_KEY, "UNIQUEID": self.caller.id}
            self.variables |= {"CALLROUTER_SOCKET": "the next server"}
            self.variables["CALLROUTER_RETURN"] = "flow,s,1"
            self.variables["CALLROUTER_FORM"] = urlencode(self.attributes)
            self.is_music_on_hold = False
            with suppress(CallEnded):
                self.execute_extension(self.extension)
                raise AssertionError("the call was dropped")
            self.execute_extension("h")
            assert list(Path(temporary_directory).iterdir()) == [config], "audio was left on disk"
        raise CallEnded

    def execute_extension(self, extension):
        self.program_counter, self.call_stack = (extension, 0), []
        while self.program_counter[1] < len(steps := self.extensions[self.program_counter[0]]):
            _, application, argument = steps[self.program_counter[1]]
            self.program_counter = self.program_counter[0], self.program_counter[1] + 1
            self.run_application(application, self.expand_variables(argument))

    def expand_variables(self, text):
        while regex_match := re.search(r"\$\{([^{}]*)\}", text):
            text = text.replace(
                regex_match[0],
                self.resolve_variable(regex_match[1]).replace("{", "(").replace("}", ")"),
            )
        return re.sub(
            r"\$\[(.*?)\]", lambda regex_match: str(evaluate_expression(regex_match[1])), text
        )

    def resolve_variable(self, name):
        function, _, argument = name.removesuffix(")").partition("(")
        first, _, rest = argument.partition(",")
        match function:
            case "CALLROUTER":
                return next(self.servers).url + self.router.path
            case "CURL":
                auth = tuple(self.variables["CURLOPT(userpwd)"].split(":"))
                form = {"Content-Type": "application/x-www-form-urlencoded"}
                return self.http.post(first, content=rest, headers=form, auth=auth).text
            case "SHELL":
                return subprocess.run(argument, shell=True, capture_output=True, text=True).stdout
            case "SHIFT":
                head, _, self.variables[first] = self.variables[first].partition(rest)
                return head
            case "CUT":
                delimiter, number = rest.split(",")
                return self.variables[first].split(delimiter)[int(number) - 1]
            case "FILTER":
                return re.sub(f"[^{first}]", "", rest)
            case "URIDECODE":
                return unquote(argument)
            case "URIENCODE":
                return quote(argument)
            case "LEN":
                return str(len(argument))
            case "CALLERID":
                return self.caller.number
            case "STAT":
                size = Path(rest).stat().st_size if Path(rest).exists() else 0
                return str(size if first == "s" else int(bool(size)))
            case "RAND":
                return str(secrets.randbits(31))
        assert "(" not in name, f"no function {function}"
        name, _, length = name.partition(":0:")
        return self.variables.get(name, "")[: int(length or 10_000)]

    def run_application(self, application, argument):
        arguments = argument.split(",")
        match application:
            case "Set":
                name, _, self.variables[name] = argument.partition("=")
            case "Gosub":
                self.call_stack.append(self.program_counter)
                location, _, self.variables["ARG1"] = argument.removesuffix(")").partition("(")
                self.run_application("Goto", location)
            case "Return":
                self.program_counter = self.call_stack.pop()
            case "Goto" if len(arguments) == 3:
                self.caller.end_call("return", self.get_inherited_variables())
            case "Goto" if len(arguments) == 2:
                self.program_counter = arguments[0], int(arguments[1]) - 1
            case "Goto":
                labels = [step[0] for step in self.extensions[self.program_counter[0]]]
                self.program_counter = self.program_counter[0], labels.index(argument)
            case "GotoIf":
                condition, _, labels = argument.partition("?")
                if label := labels.partition(":")[0 if int(condition) else 2]:
                    self.run_application("Goto", label)
            case "ExecIf" if argument[0] != "0":
                self.run_application("TryExec", argument.partition("?")[2])
            case "TryExec":
                self.run_application(*argument[:-1].split("(", 1))
            case "System":
                subprocess.run(argument, shell=True, check=True)
            case "StartMusicOnHold" | "StopMusicOnHold":
                self.is_music_on_hold = application == "StartMusicOnHold"
            case "Wait":
                assert self.is_music_on_hold, "the caller holds in silence"
            case "Hangup":
                self.caller.end_call("hang_up")
            case "Answer" | "ExecIf" | "StackPop":
                pass
            case _:
                getattr(self, application.lower())(*arguments)

    def get_inherited_variables(self):
        prefix = "__CALLROUTER_"
        inherited = {
            name: value for name, value in self.variables.items() if name.startswith(prefix)
        }
        return {name.removeprefix(prefix).lower(): value for name, value in inherited.items()}

    def playback(self, file):
        with wave.open(f"{file}.wav") as prompt:
            assert prompt.getparams()[:3] == (1, 2, 8000)
            return prompt.getnframes() / 8000

    def read(self, variable, file, digits, options, attempts, seconds):
        """Read keys. A new prompt discards those of the previous turn that were not read."""
        if file:
            assert self.playback(file)
            turn = self.pop_turn()
            self.recorder, self.unread_keys = Recorder(turn), turn if is_dtmf_digit(turn) else ""
        count = int(digits or 255)
        keys, self.unread_keys = self.unread_keys[:count], self.unread_keys[count:]
        self.variables[variable] = keys.removesuffix("#")

    def record(self, file, silence, max_duration, options):
        """Write the next recording to `file`, with trailing silence trimmed to one second."""
        assert silence == "2"
        Path(file).write_bytes(synthesize_recording(self.recorder.get_next_recording(), 1.02))
        self.variables["RECORD_STATUS"] = "SILENCE"

    def dial(self, channel, seconds, options=""):
        assert "&" not in channel and int(seconds) > 0
        target = re.sub(r"^Local/(.*)@.*", r"tel:\1", channel).split("/")[-1]
        keys, announcement = re.search(r"D\(ww(.*?)\)", options), re.search(r"A\((.*?)\)", options)
        self.dial_target(
            target + (f";ext={keys[1]}" if keys else ""), announcement and announcement[1]
        )

    def queue(self, name, options, url, announcement, seconds):
        assert int(seconds) > 0, "the caller may be queued for ever"
        self.dial_target(f"queue:{name}", announcement)

    def dial_target(self, target, announcement):
        if self.caller.record_transfer(target, self.get_inherited_variables()):
            self.caller.whisper = announcement and self.playback(announcement)
            raise CallEnded

    def audiosocket(self, id, address):
        with AudioSocketClient(next(self.servers), id) as channel:
            self.run_dialogue(channel)

    def run_dialogue(self, channel):
        while channel.wait_for_playback(is_playing=True):
            if self.caller.turns:
                turn = self.caller.pop_turn()
                if turn != HANG_UP:
                    channel.send_turn(turn)
                if is_hang_up(turn):
                    raise CallEnded
            channel.wait_for_playback(is_playing=False)


class AsteriskRecordSimulator(AsteriskSimulator):
    extension = "record"
