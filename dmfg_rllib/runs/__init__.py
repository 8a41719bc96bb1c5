"""Settings, run folders and checkpoints. Nothing here imports Ray."""
