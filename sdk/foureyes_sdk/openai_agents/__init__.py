"""OpenAI Agents: `Agent(tools=guard.tools(...))` and `Runner.run(..., hooks=guard)`."""

from foureyes_sdk.openai_agents.guard import FourEyes

__all__ = ["FourEyes"]
