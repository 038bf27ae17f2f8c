"""A company with regional teams, for tests of labels and `where`."""

POLICY = """
tools:
  get_order: {risk: read, business_id: args.order_id}
  get_invoice: {risk: read, labels: {region: args.region}}
  add_tag: {risk: low}
  refund_order:
    risk: medium
    business_id: args.order_id
    labels: {region: facts.order.region, brand: "has(args.brand) ? args.brand : 'acme'"}
    editable: [amount, brand]
    rules:
      - {name: large, when: "args.amount > 500", then: review, approvers: finance}
roles:
  support: {call: ["*"]}
  east-staff: {inherits: [support], where: {region: [east]}}
  supervisor: {approve: [refund_order]}
  finance: {inherits: [supervisor]}
  east: {approve: [refund_order], where: {region: [east]}}
  north: {inherits: [supervisor], where: {region: north}}
  north-finance: {inherits: [finance], where: {region: [north]}}
  east-auditor: {grants: [audit], where: {region: [east]}}
  outlet-auditor: {grants: [audit], where: {region: [east, north], brand: [outlet]}}
  admin: {grants: [admin]}
members:
  "agent:bot": [support]
  "agent:east-bot": [east-staff, east-auditor]
  "user:ann": [support]
  "user:bob": [support]
  "user:eli": [east-staff]
  "user:eve": [east]
  "user:nora": [north]
  "user:nils": [north-finance, east]
  "user:edith": [east-auditor]
  "user:otto": [outlet-auditor]
  "user:ada": [admin]
  "user:alan": [admin]
rollout:
  bot: {tier: low_risk}
  east-bot: {tier: low_risk}
"""
WITH_HEAD_OFFICE = POLICY.replace("members:\n", 'members:\n  "user:hugo": [finance]\n')


def refund(sender, region, order="A1", amount=80, arguments=None, **fields):
    """`sender` is a desk, a story or an agent's client."""
    arguments = {"order_id": order, "amount": amount} | (arguments or {})
    return sender.propose("refund_order", arguments, facts={"order": {"region": region}}, **fields)
