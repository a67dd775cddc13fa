"""How long a recording lasts."""

RECORD_SECONDS = 10.0  # where nothing else gives it a length
MAX_RECORD_SECONDS = 3600
