tools:
  get_order: {risk: read}
  get_secret:
    risk: read
    rules: [{name: sensitive, when: "true", then: review}]
  echo: {risk: low, duplicates: none, breaker: none}
  slow: {risk: low, lease: 1s}
  hurried: {risk: high, expires_after: 1s}
  held: {risk: high}
  transfer: {risk: high, editable: [amount, due, payee, memo]}
  transfer_small: {risk: medium}
  withdraw:
    risk: high
    editable: [amount]
    rules:
      - {name: frozen, when: facts.frozen, then: deny}
      - {name: odd, when: facts.odd, then: review}
  door: {risk: high}
  close_account: {risk: high}
  refund_order:
    risk: medium
    schema:
      type: object
      required: [order_id, amount]
      properties: {order_id: {type: string}, amount: {type: number, exclusiveMinimum: 0}}
    business_id: args.order_id
    related_ids: [result.refund_id]
    editable: [amount]
    lease: 2s
    rules:
      - {name: large, when: "args.amount > 500", then: review}
  cancel_order:
    risk: medium
    rules:
      - {name: own-orders, when: "facts.owner != user", then: deny, message: Not this customer's order.}

roles:
  support: {call: ["*"], deny: [close_account]}
  supervisor: {approve: ["*"], grants: [halt, audit, admin]}

members:
  "agent:support-bot": [support]
  "agent:trainee": [support]
  "user:*": [support]
  "user:mei": [supervisor]

rollout:
  support-bot: {tier: medium_risk}
