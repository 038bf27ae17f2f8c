"""All that we need of OpenAI Agents and that it does not make public.

This module is why `sdk/pyproject.toml` puts an upper bound on its version.
"""

import copy
from typing import Any

from agents import FunctionTool, ItemHelpers, RunState, ToolApprovalItem
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext


def raising_copy(tool: FunctionTool) -> FunctionTool:
    """A copy that raises its errors. The original turns each into a sentence for the model."""
    return set_function_tool_failure_error_function(copy.copy(tool), None)


async def error_text(tool: FunctionTool, context: ToolContext[Any], error: Exception) -> str | None:
    """That sentence, or None if the tool is set to raise."""
    return await maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=error
    )


def untyped_copy(tool: FunctionTool) -> FunctionTool:
    """A copy that may answer with any text, whatever its `output_type`."""
    untyped = copy.copy(tool)
    untyped.output_json_schema = untyped._output_type_adapter = None
    return untyped


def run_input(state: RunState[Any, Any], item: ToolApprovalItem) -> list[Any]:
    """The conversation that the interrupted run began with. An agent used as a tool has none."""
    if item.agent is not state._current_agent:
        return []
    return ItemHelpers.input_to_new_input_list(state._original_input)
