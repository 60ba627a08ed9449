"""The sources of words for which the shipped combiner is calibrated.

A source is a recognizer's name, plus `ADAPTIVE_SUFFIX` if it is calibrated separately with an
adapted language model. Words from any other source keep their recognizer's posteriors.

The weights were fitted on the Gridspace-Stanford Harper Valley corpus (Wu et al., CC BY 4.0).
"""

import json
from pathlib import Path

CALIBRATION_PATH = Path(__file__).with_name("calibration.json")
CALIBRATIONS: dict[str, dict[str, float]] = json.loads(CALIBRATION_PATH.read_bytes())
"""By source, the weight of each feature in the final log odds. `network` is the combiner's."""

TYPED = "typed"
ADAPTIVE_SUFFIX = "-adaptive"


def get_source(recognizer: str, adaptive: bool) -> str:
    """Return the source of the words of `recognizer`, with an adapted model if `adaptive`."""
    adaptive_source = recognizer + ADAPTIVE_SUFFIX
    return adaptive_source if adaptive and adaptive_source in CALIBRATIONS else recognizer
