"""The model fingerprint, which must be equal on all replicas of one store."""

from pydantic import BaseModel

from callrouter.asr.recognition import get_language_code as get_language_code


class ModelFingerprint(BaseModel):
    recognizer: str
    model: str
    """The recognizer model's name, independent of its path on any machine."""
    source: str | None = None
    """The `--model` value, stored so that a restart needs no options."""
    language: str
    encoder: str
    model_checksum: str | None = None
    encoder_checksum: str | None = None
    """Checksums of the weights. None if unknown, which matches any checksum."""

    @property
    def language_code(self) -> str:
        return get_language_code(self.language)

    def list_differences(self, other: "ModelFingerprint") -> list[str]:
        """Return a description of each field that must match `other` and does not."""
        fields = ["recognizer", "model", "language", "encoder"]
        if self.recognizer == other.recognizer and self.model_checksum and other.model_checksum:
            fields[1] = "model_checksum"
        if self.encoder == other.encoder and self.encoder_checksum and other.encoder_checksum:
            fields[3] = "encoder_checksum"
        return [
            f"{field.replace('_', ' ')} {getattr(self, field)!r}, not {getattr(other, field)!r}"
            for field in fields
            if getattr(self, field) != getattr(other, field)
        ]
