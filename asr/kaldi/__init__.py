"""Word and phone recognition with a Vosk model and custom decoding graphs."""
