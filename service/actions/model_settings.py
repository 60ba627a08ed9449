"""Resolves changes of language, encoder or algorithm, and schedules the rebuilds they require."""

from collections.abc import Set

from callrouter.service.domain.config import Config
from callrouter.service.domain.errors import Conflict, InvalidInput, Unavailable
from callrouter.service.domain.router_settings import RouterSettings
from callrouter.service.pipeline.model_bundle import ModelRegistry
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.store.router import RouterStore
from callrouter.service.store.transaction import Transaction


def schedule_rebuilds(
    before: RouterSettings, after: RouterSettings, transaction: Transaction
) -> None:
    """Add to `transaction` the rebuilds that the change from `before` to `after` requires."""
    if _get_learner_settings(before) != _get_learner_settings(after):
        transaction.request_rebuild()
    is_unfrozen = before.frozen and not after.frozen  # adaptation applies deferred corrections
    if is_unfrozen or _get_adaptation_settings(before) != _get_adaptation_settings(after):
        transaction.request_adaptation()


async def create_config(registry: ModelRegistry, settings: RouterSettings) -> Config:
    """Return a new router's config from `settings`, with explicit language and encoder."""
    settings = _apply_default_language(registry, settings)
    registry.check_language_limit(settings.language)
    encoder = await _resolve_encoder(registry, settings.encoder, settings.language)
    return Config(settings=settings.model_copy(update={"encoder": encoder}))


async def resolve_settings(
    replica: RouterInstance, config: Config, requested: RouterSettings, forget_expired: bool
) -> RouterSettings:
    """Return the settings to store for `requested`. The encoder follows a language change.

    Raise `Conflict` if the compacted model would become unusable, unless `forget_expired`.
    """
    registry, store = replica.model_registry, replica.store
    before, requested = config.settings, _apply_default_language(registry, requested)
    if (
        _get_learner_settings(before) == _get_learner_settings(requested)
        and before.language == requested.language
    ):
        return requested
    registry.check_language_limit(requested.language)
    must_keep_compacted_model = not forget_expired and await has_compacted_model(store, config)
    encoder_follows_language = (
        requested.language != before.language and requested.encoder == before.encoder
    )
    if encoder_follows_language and not must_keep_compacted_model:
        requested = requested.model_copy(update={"encoder": ""})
    if requested.encoder != before.encoder:
        encoder = await _resolve_encoder(registry, requested.encoder, requested.language)
        requested = requested.model_copy(update={"encoder": encoder})
    if must_keep_compacted_model and config.get_compacted_model_key(
        requested
    ) != config.get_compacted_model_key(before):
        raise _build_data_loss_error("another algorithm or encoder")
    return requested


async def resolve_archive_encoder(
    registry: ModelRegistry, config: Config, compacted_model_names: Set[str], forget_expired: bool
) -> Config:
    """Return an archive's `config`, with another encoder if `registry` cannot load its own.

    Raise `Conflict` if the compacted model would become unusable, unless `forget_expired`.
    """
    before = config.settings
    registry.check_language_limit(before.language)
    try:
        await _resolve_encoder(registry, before.encoder, before.language)
    except (InvalidInput, Unavailable):
        config = config.copy_for_update()
        encoder = await registry.select_encoder(before.language)
        config.settings = before.model_copy(update={"encoder": encoder})
        name = config.get_compacted_model_key(before)
        if (
            name in compacted_model_names
            and name != config.get_compacted_model_key(config.settings)
            and not forget_expired
        ):
            raise _build_data_loss_error(
                f"this service, which lacks the encoder {before.encoder},"
            ) from None
    return config


async def has_compacted_model(store: RouterStore, config: Config) -> bool:
    """Return whether `store` has a model of expired calls for the settings in `config`."""
    return (
        await store.get_compacted_model(config.get_compacted_model_key(config.settings)) is not None
    )


async def _resolve_encoder(registry: ModelRegistry, encoder: str, language: str) -> str:
    if not encoder:
        return await registry.select_encoder(language)
    # Without this allowlist, an API client could download any model or open any directory.
    if encoder not in registry.encoders:
        raise InvalidInput(
            f"encoder: must be one of {', '.join(registry.encoders)}. Start the service with "
            "--encoder to offer another"
        )
    await registry.load_encoder(encoder)
    return encoder


def _build_data_loss_error(replacement: str) -> Conflict:
    return Conflict(
        f"The router has learned from calls that have since expired, and {replacement} cannot use "
        "what they taught. To go on without that learning, send forget_expired=true."
    )


def _apply_default_language(registry: ModelRegistry, settings: RouterSettings) -> RouterSettings:
    is_language_set = "language" in settings.model_fields_set
    return (
        settings if is_language_set else settings.model_copy(update={"language": registry.language})
    )


def _get_learner_settings(settings: RouterSettings) -> object:
    return settings.algorithm, settings.encoder


def _get_adaptation_settings(settings: RouterSettings) -> object:
    return settings.pronunciations, settings.language, settings.terms, settings.expected_phrases
