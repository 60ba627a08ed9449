"""Pronunciation lookup: lexicon, G2P, spelled acronyms and custom respellings."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, product

from callrouter.asr.kaldi.g2p import G2pModel, PhoneSequence
from callrouter.asr.kaldi.lexicon import PhoneSet, PronunciationLexicon
from callrouter.asr.recognition import parse_phones

MAX_VARIANTS = 6
MIN_RELATIVE_PROBABILITY = 0.03
"""Relative to the probability of the best G2P candidate."""
ACRONYM_LETTERS = range(2, 5)


class Pronouncer:
    def __init__(
        self,
        words: Sequence[str],
        lexicon: PronunciationLexicon,
        phones: PhoneSet,
        g2p_model: G2pModel,
    ) -> None:
        self.tokens = {words[token]: token for token in lexicon.word.tolist()}
        """The token id of each word in the lexicon."""
        self.phones = phones
        self._lexicon = lexicon
        self._predict_pronunciations = lru_cache(maxsize=20_000)(g2p_model.predict_pronunciations)

    def get_variants(self, word: str) -> list[PhoneSequence]:
        """Return the pronunciations of `word`, best first; empty for another script."""
        if word in self.tokens:
            return [*map(self.phones.to_base_phones, self._lexicon.get_variants(self.tokens[word]))]
        candidates = self._predict_pronunciations(word)[:MAX_VARIANTS]
        return [
            base_phones
            for base_phones, probability in candidates
            if probability >= MIN_RELATIVE_PROBABILITY * candidates[0][1]
        ]

    def spell_acronym(self, word: str) -> list[PhoneSequence]:
        """Return letter-by-letter pronunciations of `word`, if it could be an acronym."""
        is_acronym = len(word) in ACRONYM_LETTERS and self.tokens.keys() >= set(word)
        return list(self._concatenate_variants(list(word))) if is_acronym else []

    def parse_respelling(self, respelling: str) -> list[PhoneSequence]:
        """Return the pronunciations of `respelling`: words, or phones between slashes."""
        if (symbols := parse_phones(respelling)) is None:
            pieces = respelling.split()
            return list(islice(self._concatenate_variants(pieces), MAX_VARIANTS)) if pieces else []
        names = self.phones.names
        return [tuple(map(names.index, symbols))] if set(symbols) <= set(names[1:]) else []

    def _concatenate_variants(self, words: Sequence[str]) -> Iterator[PhoneSequence]:
        max_variants = MAX_VARIANTS if len(words) == 1 else 2
        for parts in product(*(self.get_variants(word)[:max_variants] for word in words)):
            yield tuple(chain.from_iterable(parts))
