// Audio capture, playback and speech synthesis.

const SAMPLE_RATE = 16_000;
const MAX_RECORDING_SECONDS = 30;
const MIN_SPEECH_LEVEL = 0.08;

// Formats that browsers and phones record but the service cannot decode.
const UNSUPPORTED_FORMAT_PATTERN = /\.(m4a|mp4|aac|webm|weba)$/i;

const MICROPHONE_ERROR_MESSAGES = {
  NotAllowedError: "The browser blocks the microphone. Allow it in the address bar and try again.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone is in use by another program.",
};

/**
 * Returns a function of the audio level that returns "silence" if no speech starts within
 * `noInputTimeoutMs`, "speech" after a pause of `endOfSpeechTimeoutMs`, otherwise false.
 */
export function createEndpointer(noInputTimeoutMs, endOfSpeechTimeoutMs) {
  let peakLevel = 0;
  let deadline;
  return (level) => {
    const now = performance.now();
    deadline ??= now + noInputTimeoutMs;
    peakLevel = Math.max(peakLevel, level);
    if (level > Math.max(MIN_SPEECH_LEVEL, peakLevel / 8)) deadline = now + endOfSpeechTimeoutMs;
    return now > deadline && (peakLevel > MIN_SPEECH_LEVEL ? "speech" : "silence");
  };
}

/**
 * Records until `signal` aborts, and resolves to a WAV File. `onLevel` receives levels from 0 to 1.
 */
export async function recordAudio(signal, onLevel) {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on https:// pages and on localhost.");
  }
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(MICROPHONE_ERROR_MESSAGES[error.name] ?? error.message);
  });
  const context = new AudioContext();
  const analyser = context.createAnalyser();
  context.createMediaStreamSource(stream).connect(analyser);
  const samples = new Float32Array(analyser.fftSize);
  const recorder = new MediaRecorder(stream);
  const recording = new Promise(
    (resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)),
  );
  const deadline = performance.now() + MAX_RECORDING_SECONDS * 1000;
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    onLevel(Math.min(1, 2 * Math.max(...samples)));
    if (signal.aborted || performance.now() > deadline) recorder.stop();
  }, 60);
  recorder.start();
  const blob = await recording;
  clearInterval(timer);
  stream.getTracks().forEach((track) => track.stop());
  context.close();
  return convertToWav(blob, "The recording is too short. Speak, and then press Stop.");
}

/** Returns `file`, or a promise of its WAV conversion if the service cannot decode its format. */
export const ensureSupportedAudio = (file) =>
  UNSUPPORTED_FORMAT_PATTERN.test(file.name)
    ? convertToWav(file, `This browser cannot read ${file.name}.`)
    : file;

async function convertToWav(blob, errorMessage) {
  const decoded = await new OfflineAudioContext(1, 1, SAMPLE_RATE)
    .decodeAudioData(await blob.arrayBuffer())
    .catch(() => Promise.reject(new Error(errorMessage)));
  const channels = Array.from({ length: decoded.numberOfChannels }, (_, channelIndex) =>
    decoded.getChannelData(channelIndex),
  );
  const pcm = Int16Array.from(channels[0], (_, sampleIndex) => {
    const mixed =
      channels.reduce((sum, channel) => sum + channel[sampleIndex], 0) / channels.length;
    return 32767 * Math.max(-1, Math.min(1, mixed));
  });
  const encodeSize = (bytes) => Uint32Array.of(bytes);
  const format = [
    Uint16Array.of(1, 1),
    Uint32Array.of(SAMPLE_RATE, 2 * SAMPLE_RATE),
    Uint16Array.of(2, 16),
  ];
  const parts = ["RIFF", encodeSize(36 + pcm.byteLength), "WAVEfmt ", encodeSize(16), ...format];
  return new File([...parts, "data", encodeSize(pcm.byteLength), pcm], "speech.wav", {
    type: "audio/wav",
  });
}

const player = new Audio();

/** Plays `blob`, replacing any current playback; resolves when playback starts. */
export async function playAudio(blob) {
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(blob);
  await player.play().catch((error) => {
    if (error.name !== "AbortError") throw new Error("This browser cannot play the recording.");
  });
}

/** Returns the speech synthesis voices. Browsers start loading them on the first call. */
export const loadVoices = () => speechSynthesis.getVoices();

/**
 * Speaks `text` in `locale`, and resolves when it ends or `signal` aborts. Only local voices are
 * used, so `text` is never uploaded.
 */
export function speakText(text, locale, signal) {
  const matchLanguage = (languageTag) => (voice) =>
    voice.localService && voice.lang.startsWith(languageTag);
  const voices = loadVoices();
  const voice =
    voices.find(matchLanguage(locale)) ?? voices.find(matchLanguage(locale.split("-")[0]));
  if (!voice || !text) return Promise.resolve();
  return new Promise((resolve) => {
    const handlers = { voice, onend: resolve, onerror: resolve };
    signal.addEventListener("abort", () => speechSynthesis.cancel());
    speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(text), handlers));
  });
}
