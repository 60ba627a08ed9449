FROM python:3.11-slim-bookworm

# Flite and eSpeak speak prompts, Vosk needs libatomic, and Redis serves a lone container.
RUN apt-get update \
    && apt-get install -y --no-install-recommends espeak-ng flite libatomic1 redis-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home callrouter \
    && install -d -o callrouter /data /models

COPY requirements.txt /src/
RUN pip install --no-cache-dir -r /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src && rm -r /src

USER callrouter
ENV CALLROUTER_CACHE=/models HF_HOME=/models/huggingface CALLROUTER_DATA=/data CALLROUTER_HOST=0.0.0.0

# With --build-arg, a mirror of Vosk's download site.
ARG CALLROUTER_MODEL_SITE
# With --build-arg, the routers' languages, such as en,es. Any other is fetched at its first use.
ARG LANGUAGES=en
RUN callrouter models --download --language "$LANGUAGES"

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
ENTRYPOINT ["callrouter"]
CMD ["serve"]
