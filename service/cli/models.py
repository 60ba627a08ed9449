"""`callrouter models`."""

from typing import Annotated

from callrouter.asr.recognizers import DEFAULT_RECOGNIZER
from callrouter.service.cli import options
from callrouter.service.cli.options import build_option


def list_models(
    download: Annotated[
        bool, build_option("download", "First fetch the recognizers' models and the encoders.")
    ] = False,
    recognizer: options.RecognizerOption = DEFAULT_RECOGNIZER,
    model: options.ModelOption = None,
    model_site: options.ModelSiteOption = None,
    language: Annotated[
        str,
        build_option("language", "The service's, then its routers' others, with commas between."),
    ] = "en",
    encoder: options.EncoderOption = None,
    second_hearing: Annotated[bool, options.SECOND_PASS_OPTION] = True,
    reranking: Annotated[bool, options.RERANKING_OPTION] = True,
) -> None:
    """List the cached recognizer models, or download all that an offline start needs."""
    from callrouter.asr import models
    from callrouter.service.terminal import create_plain_console, create_table

    if download:
        from callrouter.service.runtime.models import download_models

        languages = language.replace(",", " ").split() or ["en"]
        download_models(
            recognizer, model, model_site, languages, encoder, second_hearing, reranking
        )

    if not (cached := models.list_cached_models()):
        print(f"No recognizer model is cached in {models.get_cache_directory()}. Try --download.")
        return
    table = create_table("recognizer", "model", ">MB", "directory")
    for each in cached:
        table.add_row(each.kind, each.name, f"{each.size_bytes / 1e6:.0f}", str(each.directory))
    create_plain_console().print(table)
