"""A router's directory: the people whom callers can reach by name or by extension.

A config holds it packed into one string, so that copying, comparing and diffing the config do no
work per entry. It is unpacked once per process and version.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple
from weakref import WeakValueDictionary

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, field_validator

from callrouter.service.domain.names import Name
from callrouter.service.domain.targets import Target, find_target_error, is_same_target

MAX_ENTRIES = 20_000
MAX_ALIASES = 5
MAX_EXTENSION_DIGITS = 10
MAX_UNPACKED_BYTES = 256 * 2**20
PERSON_PREFIX, EXTENSION_PREFIX = "person:", "extension:"
"""Of the ids by which a dialogue refers to an entry. No destination's id has a colon."""

_FORMAT_PREFIX = "1:"


class DirectoryEntry(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )

    name: Name = Field(examples=["Mary Snow"])
    """As it is spoken to callers. "Snow, Mary" is read as "Mary Snow"."""
    extension: str | None = Field(default=None, examples=["4217"])
    target: Target = Field(examples=["sip:4217@pbx.example.com"])
    aliases: tuple[Name, ...] = Field(default=(), max_length=MAX_ALIASES)
    """Other names that callers use, or respellings of this one."""
    department: Name | None = Field(default=None, examples=["planning"])
    """Distinguishes people with similar names."""

    @field_validator("extension")
    @classmethod
    def _validate_extension(cls, digits: str | None) -> str | None:
        if not digits:
            return None
        if not (digits.isascii() and digits.isdecimal() and len(digits) <= MAX_EXTENSION_DIGITS):
            raise ValueError(f"must be 1 to {MAX_EXTENSION_DIGITS} digits")
        if digits == "0":
            raise ValueError("must not be 0, the key for an agent")
        return digits

    @field_validator("target")
    @classmethod
    def _validate_target(cls, target: str) -> str:
        if message := find_target_error(target):
            raise ValueError(message)
        return target


def _validate_extensions(entries: list[DirectoryEntry]) -> list[DirectoryEntry]:
    first_entries: dict[str, DirectoryEntry] = {}
    for entry in entries:
        first = first_entries.setdefault(entry.extension, entry) if entry.extension else entry
        if first.target != entry.target and not is_same_target(first.target, entry.target):
            raise ValueError(
                f"{first.name!r} and {entry.name!r} have extension {entry.extension}, "
                "with different targets"
            )
    return entries


DirectoryEntries = Annotated[
    list[DirectoryEntry], Field(max_length=MAX_ENTRIES), AfterValidator(_validate_extensions)
]


class Person(NamedTuple):
    """A stored entry. Serialized by position, so the field order is fixed."""

    name: str
    extension: str | None
    target: str
    aliases: tuple[str, ...]
    department: str | None

    @property
    def id(self) -> str:
        """Changes with any field, so that a call in progress never reaches another person."""
        return PERSON_PREFIX + hashlib.sha256(json.dumps(self).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        details = self.extension, self.target, self.department, *self.aliases
        return f"{self.name} ({'; '.join(filter(None, details))})"

    def to_fields(self) -> dict[str, object]:
        """Return the non-empty fields, as JSON values."""
        fields = self._asdict() | {"aliases": list(self.aliases)}
        return {name: value for name, value in fields.items() if value}


_PEOPLE_ADAPTER = TypeAdapter(list[Person])


class Directory:
    def __init__(self, people: Sequence[Person]) -> None:
        self.people = people
        extensions = {each.extension: each for each in people if each.extension}
        self.extension_lengths = range(
            min(map(len, extensions), default=1), max(map(len, extensions), default=0) + 1
        )
        self.max_extension_length = max(self.extension_lengths, default=1)
        self.first_digits = sorted({extension[0] for extension in extensions})
        self._people_by_id = {each.id: each for each in people} | {
            EXTENSION_PREFIX + extension: each for extension, each in extensions.items()
        }

    def get_person(self, id: str) -> Person | None:
        return self._people_by_id.get(id)

    def find_extension_id(self, digits: str) -> str | None:
        id = EXTENSION_PREFIX + digits
        return id if id in self._people_by_id else None


_unpacked_directories: WeakValueDictionary[str, Directory] = WeakValueDictionary()


def is_directory_id(id: str) -> bool:
    return id.startswith((PERSON_PREFIX, EXTENSION_PREFIX))


def pack_entries(entries: Iterable[DirectoryEntry]) -> str:
    """Return the stored form of `entries`, sorted and without duplicates. "" if there are none."""
    if not (people := {Person(**vars(entry)) for entry in entries}):
        return ""
    data = _PEOPLE_ADAPTER.dump_json(sorted(people, key=lambda each: (each.name, repr(each))))
    return _FORMAT_PREFIX + base64.b64encode(zlib.compress(data)).decode()


def unpack_directory(packed: str) -> Directory:
    """Return the directory in `packed`, or raise `ValueError` if it is corrupt.

    The result is cached for as long as anything refers to it, as a router's replica does.
    """
    if (directory := _unpacked_directories.get(packed)) is None:
        directory = _unpacked_directories[packed] = Directory(_parse_people(packed))
    return directory


def _parse_people(packed: str) -> list[Person]:
    if not packed:
        return []
    compressed = base64.b64decode(packed.removeprefix(_FORMAT_PREFIX), validate=True)
    try:
        data = zlib.decompressobj().decompress(compressed, MAX_UNPACKED_BYTES)
    except zlib.error as error:
        raise ValueError(f"the directory cannot be decompressed: {error}") from None
    return _PEOPLE_ADAPTER.validate_json(data)


def list_missing_people(packed: str, other: str) -> list[Person]:
    """Return the entries of the directory `packed` that the directory `other` lacks."""
    other_people = set(unpack_directory(other).people)
    return [person for person in unpack_directory(packed).people if person not in other_people]
