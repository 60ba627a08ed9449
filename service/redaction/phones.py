"""Detects digit sequences in an English recognizer's phones, independently of its words."""

import re
from collections.abc import Sequence

from callrouter.service.redaction.numbers import MIN_SENSITIVE_DIGITS

# In CMU phones, with their usual confusions.
_ENGLISH = "Z (?:IH|IY) R OW|W AH N|(?:TH|F) R IY|(?:F|TH) AY V|[SF] IH K S|[SF] EH V AH N|N AY N"
_SPANISH = (
    "[SZ] (?:EH|EY) [RDL] OW|UW N OW|T R (?:EY|EH) [SZ]|K W (?:AA|AO|AH) (?:[TD] )?R OW"
    "|S (?:IH|IY) (?:NG|N) K OW|S (?:IY|Y) EH [TD] (?:EY|EH|IY)|(?:OW|AO) CH OW"
    "|N (?:W|UW) (?:EH|EY) [VB] (?:EY|EH|IY)"
)
_FRENCH = "T (?:R )?W AA|K (?:AE|AA) T R|S (?:AE|AA) NG K|N (?:ER|AH|UH) F"
_GERMAN = "AY N (?:T )?S|(?:T )?[SZ] V AY|F (?:UH|IH|UW) [NM] F|Z EH K S|Z IY B (?:AH|IH) N|N OY N"
_DISTINCT_DIGIT = f" (?:{_ENGLISH}|{_SPANISH}|{_FRENCH}|{_GERMAN})(?= )"
# These alone would be common speech: "to", "for", "ate", "dose", "says", "wheat", "dry", "fear".
_AMBIGUOUS_DIGIT = " (?:T UW|F AO R|EY T|D OW S|S EY S|W IY T|D R AY|F IH R)(?= )"
_DIGIT = f"(?:{_DISTINCT_DIGIT}|{_AMBIGUOUS_DIGIT})"
_FILLER = " (?:(?:AH|AA|ER)(?: M)?|(?:AE|AH) N(?: D)?|DH EH N)(?= )"
_GAP = rf"(?:(?: \w+){{0,4}}?|(?: \w+)?(?:{_FILLER}){{1,6}}?(?: \w+)?)"
_DIGIT_RUN = re.compile(rf"{_DIGIT}(?:{_GAP}{_DIGIT}){{{MIN_SENSITIVE_DIGITS - 1},}}")


def find_digit_phones(phones: Sequence[str]) -> list[range]:
    """Return the spans of `phones` that match a sequence of spoken digits."""
    text = f" {' '.join(phones)} "
    return [
        range(text.count(" ", 0, run.start()), text.count(" ", 0, run.end()))
        for run in _DIGIT_RUN.finditer(text)
        if re.search(_DISTINCT_DIGIT, run[0] + " ")
    ]
