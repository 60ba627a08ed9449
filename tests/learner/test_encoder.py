from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from callrouter.learner.encoder import (
    DEFAULT_ENCODER,
    MULTILINGUAL_ENCODER,
    RERANKING_ENCODER,
    Encoder,
    EncoderError,
)


def test_encoder_gives_paraphrases_high_similarity(encode_text):
    lost, missing, weather = (
        encode_text(text).vector
        for text in ("i lost my card", "my visa is missing", "will it rain")
    )
    assert np.linalg.norm(lost) == pytest.approx(1, abs=1e-5)
    assert lost @ missing > lost @ weather + 0.2


def test_encoder_is_deterministic_across_threads_and_sources(encoder):
    model_directory = Path(try_to_load_from_cache(DEFAULT_ENCODER, "tokenizer.json")).parent
    sentences = [["card"] * length for length in (0, 1, 5, 2000)]
    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(Encoder(str(model_directory)).encode, sentences))
    assert np.array_equal(vectors, [encoder.encode(words) for words in sentences])


def test_encoder_error_names_missing_file(tmp_path):
    with pytest.raises(EncoderError, match=r"has no tokenizer\.json"):
        Encoder(str(tmp_path))


def test_onnx_conversion_matches_published_model(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    for file in "config.json", "tokenizer.json", "model.safetensors":
        source = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", file)
        (tmp_path / file).symlink_to(source)
    converted = Encoder(str(tmp_path))
    for words in ["billing"], ["i", "think", "that", "i", "lost", "my", "card"], ["card"] * 2000:
        assert converted.encode(words) @ encoder.encode(words) > 0.95
    [onnx_path] = tmp_path.rglob("*.onnx")
    modified_ns = onnx_path.stat().st_mtime_ns
    Encoder(str(tmp_path))
    assert onnx_path.stat().st_mtime_ns == modified_ns


def test_mpnet_conversion_matches_published_similarities():
    """The sentences and the cosines are those of the Sentence Transformers documentation."""
    encoder = Encoder(RERANKING_ENCODER)
    lovely, sunny, drove = (
        encoder.encode([text])
        for text in (
            "The weather is lovely today.",
            "It's so sunny outside!",
            "He drove to the stadium.",
        )
    )
    cosines = [lovely @ sunny, lovely @ drove, sunny @ drove]
    assert cosines == pytest.approx([0.6817, 0.0492, 0.0421], abs=0.02)


def test_multilingual_encoder_supports_other_scripts():
    encoder = Encoder(MULTILINGUAL_ENCODER)
    lost, weather = encoder.encode(["i lost my card"]), encoder.encode(["will it rain"])
    for text in "ich habe meine karte verloren", "я потерял свою карту", "我的卡丢了":
        assert encoder.encode([text]) @ (lost - weather) > 0.4


@pytest.mark.parametrize("is_writable", [True, False])
def test_encode_cached_matches_encode(encoder, tmp_path, monkeypatch, is_writable):
    assets = tmp_path / "assets"
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", assets)
    if not is_writable:
        assets.symlink_to("/proc/assets")  # not even root can create it
    for sentences in [("lost", "card"), ("rain",)] * 2, [("lost", "card"), ("snow",)]:
        expected = [encoder.encode(words) for words in sentences]
        assert all(np.array_equal(encoder.encode_cached(sentences), expected) for _ in range(2))
    assert len(list(tmp_path.rglob("*.f32"))) == 2 * is_writable
