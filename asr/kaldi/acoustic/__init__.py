"""The acoustic model's forward pass, run once per utterance and shared by all decoders.

Vosk binds a network to each graph. Word and phone decoding would each need a forward pass, and
every adapted language model a copy that takes as long to load as two utterances to decode. So the
network runs here up to its last layer, and `activation_encoder` passes the activations to decoders
whose network is only that layer.

Only architectures verified against Vosk are accepted. Other models use Vosk's forward pass.
"""
