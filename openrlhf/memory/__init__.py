"""Estimates what a run will hold in memory, and derives the settings that make it fit."""
