"""The settings of one router."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from callrouter.learner.model import DEFAULT_ALGORITHM, Algorithm, get_ranker_traits
from callrouter.learner.trial import Policy
from callrouter.service.domain import limits
from callrouter.service.domain.announcements import Announcements
from callrouter.service.domain.dialogue_settings import DialogueSettings
from callrouter.service.domain.hours import HolidayRegion, Hours, TimeZone
from callrouter.service.domain.names import Name, SingleLineText
from callrouter.service.domain.pronunciations import PronunciationSettings
from callrouter.service.domain.targets import Target


class RouterSettings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        json_schema_extra={"examples": [{"k": 3, "fallback": "tel:+15550100"}]},
    )

    k: int = Field(default=3, ge=1, le=limits.MAX_DESTINATIONS)
    """The most options that a caller is offered."""
    fixed_k: bool = False
    """Ask all k options, as in the paper, and not only the plausible ones."""
    use_names: bool = True
    """Whether destinations' names and prompts count as examples. Codes never do."""
    language: str = Field(default="en", pattern=r"^[a-z]{2,3}$")
    """The callers' language, such as `es`. A new router takes the service's."""
    encoder: SingleLineText = ""
    """The sentence encoder. Left empty, the one that suits the language is filled in."""
    algorithm: Algorithm = DEFAULT_ALGORITHM
    """How the router learns. A switch replays the stored trials."""
    vocabulary: Literal["adaptive", "generic"] = "adaptive"
    """Whether the recognizer listens for this router's own words."""
    precision: float | None = Field(default=None, ge=0.5, lt=1)
    """Skip the question for calls that are routed right at least this often."""
    rejection_rate: float | None = Field(default=None, ge=0, lt=1)
    """Reject this share of calls, the least sure, in place of the off-topic test."""
    terms: dict[Name, list[Name]] = {}
    """Product names and the like, by class: favoured in recognition, and listed as concepts."""
    pronunciations: PronunciationSettings = {}
    """Ways to say a word or phrase: "oh-zem-pick", or phones as in "/OW Z EH M P IH K/"."""
    fallback: Target | None = None
    """The transfer target for callers who cannot be routed."""
    hours: Hours | None = None
    """When the line is open, such as "Mon-Fri 09:00-17:00; Sat 09:00-12:00". Always by default."""
    time_zone: TimeZone | None = None
    """Of the hours and holidays, such as Europe/London."""
    holidays: HolidayRegion | None = None
    """The line closes on the public holidays of this country or region, such as US or GB-ENG."""
    after_hours: Name | None = None
    """The destination for callers who want a closed one that has no open alternative."""
    announcements: Announcements = ()
    """Said before the greeting, each from its start to its end."""
    dialogue: DialogueSettings = DialogueSettings()
    """What the router says and does in a phone call."""
    channel: Literal["auto", "left", "right", "mix"] = "auto"
    """Which channel of a stereo recording holds the caller."""
    frozen: bool = False
    """Calls are recorded, but no answer to one is learned. Examples still teach."""
    shadow: bool = False
    """Calls are ranked and scored, while another IVR still routes them."""
    answer_hours: float = Field(default=24, gt=0, le=24 * 30)
    """How long a call waits for its choice before it expires."""
    retention_days: float = Field(default=30, gt=0, le=3650)
    """How long the text of a call is kept. What it taught stays."""
    retained_calls: int = Field(default=20_000, ge=10, le=200_000)
    """The most calls whose text is kept. The oldest expire first."""
    keep_audio_days: float = Field(default=0, ge=0, le=14)
    """How long the audio of calls under review is kept. At 0, none ever is."""

    @field_validator("terms")
    @classmethod
    def _validate_term_count(cls, terms: dict[str, list[str]]) -> dict[str, list[str]]:
        if len(terms) + sum(map(len, terms.values())) > limits.MAX_TERMS:
            raise ValueError(f"at most {limits.MAX_TERMS} terms are allowed")
        return terms

    @property
    def expected_phrases(self) -> list[str]:
        """Phrases that the adapted language model must contain, regardless of the examples."""
        terms = [term for phrases in self.terms.values() for term in phrases]
        terms += self.pronunciations
        return terms + (
            self.dialogue.build_agent_request_phrases(self.language) if self.fallback else []
        )

    @property
    def presents_all_options(self) -> bool:
        """Whether all k options are presented regardless of their probability."""
        return self.fixed_k or get_ranker_traits(self.algorithm).presents_all_options

    @property
    def policy(self) -> Policy:
        return Policy(self.k, self.precision, self.rejection_rate, self.fixed_k)
