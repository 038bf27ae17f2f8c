"""LangChain and LangGraph: `create_agent(model, tools, middleware=[FourEyes(gate)])`."""

from foureyes_sdk.langchain.middleware import FourEyes

__all__ = ["FourEyes"]
