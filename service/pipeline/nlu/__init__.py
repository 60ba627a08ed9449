"""Natural language understanding (NLU). Its only I/O is loading a language's lexicon."""
