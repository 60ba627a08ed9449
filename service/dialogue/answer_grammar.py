"""Answer grammars, for platforms whose own recognizer takes hints or a grammar."""

from collections import defaultdict

from callrouter.asr.text_normalization import normalize_text
from callrouter.service.dialogue.steps import (
    AGENT_DIGIT,
    NO_DIGIT,
    NONE_OF_THESE_DIGIT,
    YES_DIGIT,
    QuestionStep,
    ReadBackStep,
)


def build_answer_grammar(step: QuestionStep) -> dict[str, str]:
    """Return a map from each normalized answer phrase of `step` to its DTMF digit.

    A phrase that matches two digits is omitted.
    """
    phrases = [(key, key) for key in step.valid_digits]
    phrases += [(phrase, AGENT_DIGIT) for phrase in step.settings.person_words]
    is_read_back = isinstance(step, ReadBackStep)
    no_digit = NO_DIGIT if is_read_back else NONE_OF_THESE_DIGIT
    phrases += [(phrase, no_digit) for phrase in step.settings.no_words]
    phrases += zip(
        (option.spoken_prompt for option in step.options), step.option_digits, strict=True
    )
    if is_read_back or len(step.options) == 1:
        phrases += [(phrase, YES_DIGIT) for phrase in step.settings.yes_words]
    keys = defaultdict(set)
    for text, key in phrases:
        keys[" ".join(normalize_text(text, step.language))].add(key)
    return {
        phrase: min(matching_keys)
        for phrase, matching_keys in keys.items()
        if phrase and len(matching_keys) == 1
    }
