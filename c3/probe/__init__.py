"""Tests a task's rewards with answers whose worth is known, before any model is trained on them."""
