"""Live audio: endpointing and admission control for streams."""
