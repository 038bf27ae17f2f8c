# The policy that the runtime examples share: a refund over 500 waits for Mei.
tools:
  get_order: {risk: read}
  refund_order:
    risk: medium
    schema:
      type: object
      required: [order_id, amount]
      properties:
        order_id: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    business_id: args.order_id
    editable: [amount]
    rules:
      - {name: large, when: "args.amount > 500", then: review, message: The refund is over 500.}

roles:
  support: {call: ["*"]}
  supervisor: {approve: ["*"], grants: [halt]}
  admin: {grants: [admin, audit]}

members:
  "agent:support-bot": [support]
  "user:*": [support]
  "user:mei": [supervisor, admin]
  "user:omar": [admin]

rollout:
  support-bot: {tier: medium_risk}
