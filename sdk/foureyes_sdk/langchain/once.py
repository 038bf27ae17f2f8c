"""A guard around the tool itself, below every other middleware."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel, ValidationError

from foureyes_sdk.errors import NoEffect
from foureyes_sdk.langchain.outputs import Output

# LangChain hands on only the text of what a tool returned.
_UNFINISHED = re.compile(r"<((async_)?generator|coroutine|map|filter) object |<(Future|Task) ")


class Once:
    """Lets a tool run once, as approved, whatever middleware lies between ours and the tool."""

    def __init__(self, tool: BaseTool | None, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        self.tool = copy.copy(tool)
        self._original = tool
        self._started = False
        self._output: Any = None
        self._error: BaseException | None = None
        if tool is None:
            return

        def invoke(call: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_first(call):
                with self._watched():
                    self._output = tool.invoke(call, *args, **kwargs)
            return self._output

        async def ainvoke(call: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_first(call):
                with self._watched():
                    self._output = await tool.ainvoke(call, *args, **kwargs)
            return self._output

        vars(self.tool).update(invoke=invoke, ainvoke=ainvoke)

    def error_behind(self, output: Output) -> BaseException | None:
        """The error that LangChain turned into this output, if it stands for one."""
        if isinstance(output, ToolMessage) and _UNFINISHED.match(str(output.content).lstrip("[(")):
            return ToolException("The tool returned before its work was done.")
        if self._error is None and not (
            isinstance(output, ToolMessage) and output.status == "error"
        ):
            return None
        schema = argument_model(self._original)
        try:
            if schema is not None:
                schema.model_validate(self.arguments)
        except ValidationError:
            return NoEffect()
        if self._original is None and "is not a valid tool" in str(getattr(output, "content", "")):
            return NoEffect()
        return self._error or ToolException()

    def _is_first(self, call: Any) -> bool:
        if self._error is not None:
            raise self._error
        if self._started:
            return False
        self._started = True
        shown = getattr(self._original, "args", {})
        given = {name: value for name, value in call["args"].items() if name in shown}
        if given != {name: value for name, value in self.arguments.items() if name in shown}:
            self._error = NoEffect("A middleware changed approved arguments. List FourEyes last.")
            raise self._error
        return True

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._error = error
            raise


def argument_model(tool: BaseTool | None) -> type[BaseModel] | None:
    schema = tool.tool_call_schema if tool else None
    return schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None
