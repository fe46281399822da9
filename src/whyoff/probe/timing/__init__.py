"""Times an engine's own fused MoE kernel on a real card, without importing the engine."""
