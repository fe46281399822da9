"""Evaluates a package's source for every card at once, without importing it. What it cannot know stays unknown."""
