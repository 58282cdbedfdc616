"""An LLM as one more weak source, asked through an OpenAI-compatible API."""

from mdrl_scale.llm.checks import check_llm
from mdrl_scale.llm.rounds import ask_llm

__all__ = ["ask_llm", "check_llm"]
