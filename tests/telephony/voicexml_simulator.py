"""A minimal VoiceXML interpreter that runs the service's documents."""

import json
import re
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit
from xml.etree import ElementTree

from harness.servers import IVR_KEY
from harness.speech import synthesize_speech
from tests.telephony.callers import SILENCE, CallEnded, PlatformSimulator, is_dtmf_digit, is_hang_up

NAMESPACE = "{http://www.w3.org/2001/vxml}"
RECORDING = "application.lastresult$.recording"


class FormTransition(Exception):
    """Transfers control to the form in its argument."""


class VoiceXmlSimulator(PlatformSimulator):
    transfer_types = ("bridge", "consultation", "blind")
    filename = "audio.wav"

    def run(self):
        self.url = f"{self.router.path}/voicexml?key={IVR_KEY}&reference={self.caller.id}"
        form = self.fetch_document("GET", f"{self.url}&{urlencode(self.attributes)}")
        while True:
            try:
                self.variables = {"session.connection.remote.uri": f"tel:{self.caller.number}"}
                self.form = form
                for item in form:
                    if item.tag in ("var", "block", "record", "field", "transfer"):
                        getattr(self, item.tag)(item)
                assert self.caller.dialled_targets[self.caller.busy_count :], "the call was dropped"
                raise CallEnded
            except FormTransition as leave:
                [form] = leave.args

    def fetch_document(self, method, url, **body):
        self.url = urljoin(self.url, url)
        assert not urlsplit(self.url).netloc
        reply = self.http.request(method, next(self.servers).url + self.url, **body)
        if reply.is_error:
            self.throw_event("error.badfetch")
        assert reply.headers["content-type"] == "application/voicexml+xml"
        self.document = ElementTree.fromstring(reply.content)
        assert (self.document.tag, self.document.get("version")) == (f"{NAMESPACE}vxml", "2.1")
        for element in self.document.iter():
            element.tag = element.tag.removeprefix(NAMESPACE)
        return self.document.find("form")

    def throw_event(self, event, item=()):
        self.variables["_event"] = event
        for catch in (e for scope in (item, self.form, self.document) for e in scope):
            names = catch.get("event").split() if catch.tag == "catch" else ()
            if catch.get("cond") and not self.variables.get(RECORDING):
                continue
            if any(f"{event}.".startswith(f"{name}.") for name in names):
                self.block(catch)
        raise AssertionError(f"nothing handles {event}")

    def block(self, parent):
        for element in parent:
            match element.tag:
                case "prompt":
                    self.caller.prompts.append(element.text)
                case "assign" | "var":
                    self.var(element)
                case "if":
                    conditions = re.findall(r"(\S+) == '(\w+)'", element.get("cond"))
                    is_recorded = RECORDING in element.get("cond") and RECORDING in self.variables
                    if is_recorded or any(
                        self.variables[name] == value for name, value in conditions
                    ):
                        self.block(element)
                case "submit":
                    raise FormTransition(self.submit(element))
                case "goto":
                    raise FormTransition(
                        self.document.find(f"form[@id='{element.get('next')[1:]}']")
                    )
                case "disconnect":
                    self.caller.end_call("hang_up")
                case "exit" if element.get("namelist"):
                    names = element.get("namelist").split()
                    self.caller.end_call("return", {name: self.variables[name] for name in names})
                case "exit":
                    raise CallEnded
                case _:
                    raise AssertionError(f"{element.tag} is not executable content")

    def var(self, element):
        if element.get("expr").startswith('"'):
            self.variables[element.get("name")] = json.loads(element.get("expr"))
            return
        terms = element.get("expr").split(" || ")
        values = [term[1:-1] if term[0] == "'" else self.variables[term] for term in terms]
        self.variables[element.get("name")] = next(filter(None, values), "")

    def submit(self, element):
        values = {name: self.variables[name] for name in element.get("namelist").split()}
        files = {"audio": (self.filename, values.pop("audio"))} if "audio" in values else {}
        assert not files or element.get("enctype") == "multipart/form-data"
        method = element.get("method").upper()
        return self.fetch_document(method, element.get("next"), data=values, files=files)

    def collect_input(self, item):
        prompt = item.find("prompt")
        assert prompt.get("bargein") == "true"
        self.caller.prompts.append(prompt.text)
        turn = self.caller.pop_turn()
        if is_hang_up(turn):
            self.throw_event("connection.disconnect.hangup", item)
        if turn == SILENCE:
            self.throw_event("noinput", item)
        return getattr(turn, "text", turn)

    def fill_item(self, item, value):
        self.variables[item.get("name")] = value
        for filled in item.findall("filled"):
            self.block(filled)

    def record(self, item):
        turn = self.collect_input(item)
        if is_dtmf_digit(turn):
            if turn[1:]:  # VoiceXML 2.0, 4.1.8: keys are buffered between two input states
                self.caller.turns.insert(0, turn[1:])
            link = self.form.find(f"link[@dtmf='{turn[0]}']")
            linked = link is not None and item.get("modal") == "false"
            self.variables["_message"] = link.get("message") if linked else None
            self.throw_event(link.get("event") if linked else "noinput", item)
        self.variables[f"{item.get('name')}$.termchar"] = None
        self.fill_item(item, synthesize_speech(turn))

    def field(self, item):
        turn = self.collect_input(item)
        if item.get("type") == "digits":
            is_keyed = is_dtmf_digit(turn)
            self.variables[f"{item.get('name')}$.inputmode"] = "dtmf" if is_keyed else "voice"
            if not is_keyed:
                self.variables[RECORDING] = synthesize_speech(turn)
            return self.fill_item(item, turn.removesuffix("#") if is_keyed else "1")
        for option in item.findall("option"):
            if turn.lower() in (option.get("dtmf"), option.text):
                return self.fill_item(item, option.get("value"))
        if not is_dtmf_digit(turn) and item.find("property[@name='recordutterance']") is not None:
            self.variables[RECORDING] = synthesize_speech(turn)
        return self.throw_event("nomatch", item)

    def transfer(self, item):
        target, type, aai = item.get("dest"), item.get("type"), item.get("aai", "")
        if type not in self.transfer_types:
            self.throw_event(f"error.unsupported.transfer.{type}", item)
        assert len(aai.encode()) <= 128
        answered, self.transfer_type = self.caller.record_transfer(target, parse_qsl(aai)), type
        if type == "blind" or (answered and type == "consultation"):
            self.throw_event("connection.disconnect.transfer", item)
        if answered:
            self.fill_item(item, "far_end_disconnect")
        elif target.startswith("tel:"):
            self.fill_item(item, "busy" if len(self.caller.dialled_targets) % 2 else "noanswer")
        else:
            self.throw_event("error.connection.baddestination", item)
