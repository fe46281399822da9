"""How each engine's launch is spelt: its commands, its variables and the flags that name a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    module: str
    """What `python -m` starts the server with."""
    variables: tuple[str, ...]
    """The starts of the variables that it reads."""
    model: tuple[str, ...]
    draft: tuple[str, ...]
    """A dotted flag is also a key in the JSON value of its first part."""
    draft_revision: tuple[str, ...]
    last_model_wins: bool
    """Whether a second model flag replaces the first, or the positional model."""
    port: str
    """Where it listens unless told otherwise."""


DIALECTS = {
    "sglang": Dialect(
        "sglang.launch_server",
        ("SGLANG_", "SGL_", "FLASHINFER_"),
        ("--model-path", "--model"),
        ("--speculative-draft-model-path", "--speculative-draft-model"),
        ("--speculative-draft-model-revision",),
        last_model_wins=True,
        port="30000",
    ),
    "vllm": Dialect(
        "vllm.entrypoints.openai.api_server",
        ("VLLM_", "FLASHINFER_"),
        ("--model",),
        ("--speculative-config.model", "--speculative_config.model", "-sc.model", "--spec-model"),
        ("--speculative-config.revision", "--speculative_config.revision", "-sc.revision"),
        last_model_wins=False,
        port="8000",
    ),
}
