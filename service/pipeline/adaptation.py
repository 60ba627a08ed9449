"""Per-router adaptation of the language model and word confidence."""

from collections.abc import Iterable, Sequence

from callrouter.asr.recognition import parse_phones
from callrouter.asr.text_normalization import normalize_text
from callrouter.confidence.semantics import SemanticModel, TrainingSentence
from callrouter.confidence.trees import parse_tree
from callrouter.service.domain.config import Config
from callrouter.service.domain.records import Record
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.languages import load_language_data
from callrouter.service.redaction import MASK, build_trigger_sentences

MAX_SENTENCES = 20_000

# The interval between adaptations grows with the data, so the amortized cost per call is constant.
MIN_NEW_CALLS = 25
NEW_CALL_FRACTION = 0.2


def compute_adaptation_interval(trial_count: int) -> float:
    """Return the number of newly confirmed calls that triggers adaptation at `trial_count`."""
    return max(MIN_NEW_CALLS, NEW_CALL_FRACTION * min(trial_count, MAX_SENTENCES))


def order_training_records(example_ids: Iterable[str], call_ids: Sequence[str]) -> list[str]:
    """Return the sorted `example_ids`, then `call_ids` from newest to oldest.

    Example ids are hashes, so a truncated list is an unbiased sample of all destinations.
    """
    return sorted(example_ids) + list(reversed(call_ids))


def build_training_samples(records: Iterable[Record], config: Config) -> list[TrainingSentence]:
    """Return training samples for the examples and confirmed or corrected calls in `records`."""
    return [
        TrainingSentence(
            record.words,
            destination,
            record.is_recognized,
            parse_tree(record.tree, str.split) if record.tree else None,
        )
        for record in records
        if (destination := _get_label(record, config)) or record.corrected
    ]


def _get_label(record: Record, config: Config) -> str:
    label = None if record.is_excluded_from_training else record.training_label
    return config.resolve_id(label) or ""


def train_semantics(
    samples: Sequence[TrainingSentence], config: Config, language: str
) -> SemanticModel:
    """Train the word confidence models on `samples` and the terms in `config`."""
    terms = {
        name: [normalize_text(term, language) for term in phrases]
        for name, phrases in config.settings.terms.items()
    }
    return SemanticModel.train(samples[:MAX_SENTENCES], terms)


def build_language_model_corpus(
    samples: Sequence[TrainingSentence], config: Config, language: str
) -> list[list[str]]:
    """Return the adapted language model's training sentences, from `samples` and `config`.

    The list is empty if the router has no text.
    """
    sentences = get_configured_sentences(config, language)
    sentences += [[word for word in sample.words if word != MASK] for sample in samples]
    router_sentences = [words for words in sentences if words][:MAX_SENTENCES]
    if router_sentences and (commands := load_language_data(language, "dialogue")):
        # Any router may be a sub-menu. The first phrase of each command is its usual wording.
        router_sentences += [
            normalize_text(commands[name].partition(",")[0], language)
            for name in ("back", "main_menu")
        ]
    # Add the redaction trigger phrases to the language model: a misrecognized trigger leaves the
    # PII after it unredacted.
    return router_sentences and [*map(list, build_trigger_sentences(language)), *router_sentences]


def normalize_pronunciations(settings: RouterSettings) -> dict[str, list[str]]:
    """Return the pronunciations in `settings`, normalized to spoken form.

    In a respelling, capitals only mark stress and hyphens separate syllables.
    """
    normalized: dict[str, list[str]] = {}
    for spelling, variants in settings.pronunciations.items():
        normalized.setdefault(" ".join(normalize_text(spelling, settings.language)), []).extend(
            variant
            if parse_phones(variant)
            else " ".join(normalize_text(variant.lower(), settings.language))
            for variant in variants
        )
    return normalized


def get_configured_sentences(config: Config, language: str) -> list[list[str]]:
    """Return the names, prompts, pinned phrases and expected phrases of `config`, normalized."""
    texts = [
        text
        for each in config.destinations.values()
        for text in (each.spoken_name, each.prompt, *each.phrases)
        if text
    ]
    texts += config.settings.expected_phrases
    return [normalize_text(text, language) for text in texts]
