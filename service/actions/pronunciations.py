"""Adds a pronunciation to a router's lexicon from a recording of the word."""

from callrouter.service.actions.editing import update_config
from callrouter.service.actions.model_settings import schedule_rebuilds
from callrouter.service.domain import limits
from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import InvalidInput
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline.pipeline import Recording
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.transaction import Transaction

MAX_PHONES_PER_LETTER, MAX_EXTRA_PHONES = 2, 4
"""More phones indicate a whole sentence. "WWW" has 21 phones, so it needs a respelling."""


async def add_recorded_pronunciation(
    replica: RouterInstance, word: str, recording: Recording
) -> tuple[str, list[str]]:
    """Add the phones recognized in `recording` as a pronunciation of `word`.

    Return that pronunciation and all of the word's pronunciations.
    """
    pipeline = replica.pipeline
    recognition = await pipeline.transcribe_audio(await pipeline.decode_audio(recording), None)
    phones = [phone.symbol for phone in recognition.phones]
    if recognition.words and not phones:
        raise InvalidInput(
            "This router's recognizer gives no phones, so it takes no pronunciations."
        )
    if len(phones) < 2 or recognition.distorted:
        raise InvalidInput("No clear word was recognized in the recording.")
    if len(phones) > min(
        MAX_PHONES_PER_LETTER * len(word) + MAX_EXTRA_PHONES, limits.MAX_PRONUNCIATION_LENGTH
    ):
        raise InvalidInput(
            f"The recording is too long for {word!r}. Say it once, and nothing else."
        )
    pronunciation = f"/{' '.join(phones)}/"

    async def edit(config: Config, transaction: Transaction) -> list[str]:
        before = config.settings
        variants = list(dict.fromkeys([*before.pronunciations.get(word, ()), pronunciation]))
        pronunciations = before.pronunciations | {word: variants}
        config.settings = RouterSettings.model_validate(dict(before, pronunciations=pronunciations))
        schedule_rebuilds(before, config.settings, transaction)
        return variants

    return pronunciation, await update_config(replica, edit)
