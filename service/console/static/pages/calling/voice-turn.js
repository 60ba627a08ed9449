// Voice I/O of a test call: speaks the prompt, then records with endpointing.

import { createEndpointer, recordAudio, speakText } from "../../io/audio.js";
import { isQuestion } from "./steps.js";

/**
 * Speaks the prompt of `step`, and resolves to the caller's turn, or null if `step` takes no speech
 * or `signal` aborts. `onLevel` receives the microphone level.
 */
export async function runVoiceTurn(step, signal, onLevel) {
  await speakText(step.say, step.locale, signal);
  if (signal.aborted || !isQuestion(step) || !step.hears) return null;
  const detectEndpoint = createEndpointer(step.wait_seconds * 1000, step.end_ms);
  const endpointController = new AbortController();
  const recording = recordAudio(AbortSignal.any([signal, endpointController.signal]), (level) => {
    const endpointReason = detectEndpoint(level);
    if (endpointReason) endpointController.abort(endpointReason);
    if (!signal.aborted) onLevel(level);
  });
  const speech = await recording.catch((error) => signal.aborted || Promise.reject(error));
  if (signal.aborted) return null;
  return endpointController.signal.reason === "silence" ? {} : { speech };
}
