"""Task files: their keys, how they are read, and the trainer's settings that follow from them."""
