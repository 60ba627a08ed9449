"""Presents a directory's people as destinations, so that offers and outcomes apply to them."""

from collections.abc import Iterable

from callrouter.service.domain.config import Config
from callrouter.service.domain.destination import Destination
from callrouter.service.domain.directory import (
    EXTENSION_PREFIX,
    is_directory_id,
    unpack_directory,
)
from callrouter.service.pipeline.directory.lexicon import order_name


def add_people(config: Config, ids: Iterable[str]) -> Config:
    """Return `config` with a destination for each of `ids` that is in its directory.

    An extension's destination has no name, or keying extensions would list the names.
    """
    if not (directory_ids := list(filter(is_directory_id, ids))):
        return config
    directory, draft = unpack_directory(config.directory), config.copy_for_update()
    language = config.settings.language
    prompts = config.settings.dialogue.localize_prompts(language)
    for id in directory_ids:
        if not (person := directory.get_person(id)):
            continue
        name = prompt = order_name(person.name, language)
        if id.startswith(EXTENSION_PREFIX):
            digits = id.removeprefix(EXTENSION_PREFIX)
            name, prompt = (
                prompts.extension.replace("{digits}", separator.join(digits))
                for separator in ("", " ")
            )
        elif person.department:
            prompt = prompts.person_in.replace("{department}", person.department)
            prompt = prompt.replace("{name}", name, 1)
        draft.destinations[id] = Destination.model_construct(
            name=name, prompt=prompt, target=person.target
        )
    return draft
