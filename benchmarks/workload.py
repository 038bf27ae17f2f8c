"""The policy under which foureyes is measured."""

AUTOMATIC_TOOL, APPROVED_TOOL = "tool_0", "tool_1"

_TOOL = """
  tool_{number}:
    risk: {risk}
    schema:
      type: object
      required: [order_id, amount]
      properties:
        order_id: {{type: string}}
        amount: {{type: number, exclusiveMinimum: 0}}
      additionalProperties: {{type: string}}
    business_id: args.order_id
    rules:
      - {{name: own-orders, when: "facts.owner != user", then: deny}}
      - {{name: large, when: "args.amount > 500", then: review, approvers: finance}}"""


def policy(tools: int = 30, members: int = 0, per: str = "user") -> str:
    """`tool_0` is of medium risk and runs by itself; `tool_1` is of high risk."""
    risks = ["medium", "high", "low", "read"]
    definitions = "".join(_TOOL.format(number=n, risk=risks[n % 4]) for n in range(tools))
    staff = "".join(f'\n  "user:u{number}": [support]' for number in range(members))
    return f"""tools:{definitions}
limits:
  - {{name: daily, tools: [tool_0, tool_1], sum: args.amount, per: {per}, window: 24h,
     max: 1000000000, then: review}}
roles:
  support: {{call: ["*"]}}
  finance: {{approve: ["*"], grants: [audit, admin]}}
members:
  "agent:bot": [support]
  "user:*": [support]
  "user:mei": [finance]{staff}
rollout:
  bot: {{tier: medium_risk}}
"""
