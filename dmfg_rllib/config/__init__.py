"""Settings, from what a user writes to what a run uses. Nothing here imports Ray."""
