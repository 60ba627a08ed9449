"""`callrouter serve`."""

from typing import Annotated

from callrouter.asr.recognizers import DEFAULT_RECOGNIZER
from callrouter.service.cli import options
from callrouter.service.cli.options import build_option
from callrouter.service.domain.data_directory import DEFAULT_DATA_DIRECTORY
from callrouter.service.domain.options import ServeOptions, count_usable_cores


def run_service(
    host: Annotated[str, build_option("host", "The address to listen on.")] = ServeOptions.host,
    port: Annotated[
        int, build_option("port", "0 picks a free one.", min=0, max=65535)
    ] = ServeOptions.port,
    data: options.DataDirectoryOption = DEFAULT_DATA_DIRECTORY,
    redis: Annotated[
        str | None, build_option("redis", "A Redis URL. Without one, a private Redis is run.")
    ] = None,
    recognizer: Annotated[
        options.RecognizerName | None,
        build_option("recognizer", f"As recorded, else {DEFAULT_RECOGNIZER}."),
    ] = None,
    model: options.ModelOption = None,
    model_site: options.ModelSiteOption = None,
    language: Annotated[str | None, build_option("language", "As recorded, else en.")] = None,
    encoder: options.EncoderOption = None,
    switch: Annotated[
        bool, build_option("switch", "Change the store's recognizer, model, language or encoder.")
    ] = False,
    second_hearing: Annotated[bool, options.SECOND_PASS_OPTION] = True,
    reranking: Annotated[bool, options.RERANKING_OPTION] = True,
    workers: options.WorkersOption = None,
    demo: Annotated[bool, build_option("demo", "Add a small bank's router to try.")] = False,
    ivr_key: Annotated[str | None, build_option("ivr-key", "Generated if not given.")] = None,
    operator_key: Annotated[
        str | None, build_option("operator-key", "Generated if not given.")
    ] = None,
    public_url: Annotated[
        str | None,
        build_option("public-url", "Where platforms reach the service, if a proxy hides it."),
    ] = None,
    twilio_token: Annotated[
        str | None,
        build_option("twilio-token", "Twilio's auth token. Without it, Twilio is refused."),
    ] = None,
    audiosocket_host: Annotated[
        str,
        build_option("audiosocket-host", "The address for AudioSocket, which is not encrypted."),
    ] = ServeOptions.audiosocket_host,
    audiosocket_port: Annotated[
        int | None, build_option("audiosocket-port", "Listen for Asterisk here.", min=1, max=65535)
    ] = None,
    voice: Annotated[
        str | None,
        build_option("voice", "A command that speaks file {text} into {wav}. Else the best."),
    ] = None,
    genesys_secret: Annotated[
        str | None,
        build_option("genesys-secret", "The client secret with which Genesys must sign."),
    ] = None,
    webhook_url: Annotated[
        str | None, build_option("webhook-url", "Notified of each transfer. May contain {router}.")
    ] = None,
    webhook_secret: Annotated[
        str | None, build_option("webhook-secret", "Signs the webhook. In base64.")
    ] = None,
) -> None:
    """Run the service."""
    workers = workers or count_usable_cores()
    serve_options = ServeOptions(**locals())

    import uvloop

    from callrouter.service.logs import configure_logging
    from callrouter.service.runtime import server

    configure_logging()
    uvloop.run(server.run_server(serve_options))
