"""Interprets the n-best list of the grammar of names."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from callrouter.asr.recognition import Hypothesis
from callrouter.service.domain.directory import Person
from callrouter.service.pipeline.directory.grammar import Tag
from callrouter.service.pipeline.directory.index import (
    DEPARTMENT_BONUS,
    DirectoryIndex,
    select_close_people,
)


class NameHypothesis(NamedTuple):
    tags: dict[str, str]
    """The value of each tag, from the last cue on."""
    posterior: float
    log_likelihood: float

    @property
    def is_request(self) -> bool:
        """Whether the name is not the caller's own."""
        return (
            Tag.CUE in self.tags or Tag.PRESENCE in self.tags or Tag.INTRODUCTION not in self.tags
        )


def parse_hypotheses(alternatives: Iterable[Hypothesis]) -> Iterator[NameHypothesis]:
    """Yield those of the grammar's `alternatives` that have a name."""
    for hypothesis in alternatives:
        tags: dict[str, str] = {}
        for output in hypothesis.words:
            tag, _, value = output.partition("=")
            if tag == Tag.CUE:
                tags.clear()  # an earlier name is the caller's
            tags[tag] = value
        if Tag.NAME in tags:
            yield NameHypothesis(tags, hypothesis.posterior, hypothesis.log_likelihood)


def select_people(hypotheses: Sequence[NameHypothesis], index: DirectoryIndex) -> list[Person]:
    """Return the people in `index` who fit about as well as any of `hypotheses`, best first."""
    scores: dict[Person, float] = {}
    for tags, _, log_likelihood in hypotheses:
        row, department_row = tags[Tag.NAME], tags.get(Tag.DEPARTMENT)
        for person in index.people_by_row[int(row)] if row else ():
            is_other_department = (
                department_row and index.departments[int(department_row)] != person.department
            )
            score = log_likelihood - (DEPARTMENT_BONUS if is_other_department else 0)
            scores[person] = max(score, scores.get(person, score))
    return select_close_people(scores, hypotheses[0].log_likelihood)
