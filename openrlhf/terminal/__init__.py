"""What a run shows while it trains, and the signals that stop it."""
