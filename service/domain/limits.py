"""Size, count and time limits, documented in docs/limits.md."""

MAX_BODY_BYTES = 12 * 2**20  # a minute of 48 kHz 16-bit stereo
MAX_HEADER_BYTES = 64 * 2**10
MAX_JSON_BYTES = 2**20
MAX_UPLOAD_BYTES = 512 * 2**20  # imports, which only operators send
IDLE_TIMEOUT_SECONDS = 10
KEEP_ALIVE_SECONDS = 65  # above the usual 60 s of load balancers, so they close first

MAX_AUDIO_SECONDS = 60
MAX_TEXT_LENGTH = 2_000
MAX_NAME_LENGTH = 200
MAX_DTMF_KEYS = 100  # per turn

MAX_LANGUAGES = 12  # each has recognizer processes of its own
MAX_ROUTERS = 1_000
MAX_DESTINATIONS = 1_000
MAX_EXAMPLES = 100_000
MAX_PINNED_PHRASES = 100  # per destination
MAX_CHECKS = 500
MAX_TERMS = 10_000
MAX_PRONUNCIATION_ENTRIES = 1_000  # words and phrases
MAX_PRONUNCIATION_VARIANTS = 8
MAX_PRONUNCIATION_LENGTH = 60  # phones, or characters of a respelling

MAX_HISTORY_DAYS = 90
MAX_HISTORY_ENTRIES = 10_000
MAX_HISTORY_BYTES = 256 * 2**20  # per router; the newest entry is always kept
CHANGES_PAGE_SIZE = 1_000  # example and call changes per response

MAX_QUEUED_CALLS_PER_WORKER = 16
MAX_CONCURRENT_TEXT_CALLS = 128
MAX_STREAMS = 500
