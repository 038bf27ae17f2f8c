tools:
  get_order:
    risk: read
    business_id: args.order_id
  send_return_label:
    risk: low
    description: Email the customer a prepaid return label.
    business_id: args.order_id
    grounded: [order_id]
  change_address:
    risk: medium
    description: Send an order that has not shipped to another address.
    business_id: args.order_id
    editable: [address]
  refund_order:
    risk: medium
    description: Pay money back to the card that the order was bought with.
    schema:
      type: object
      required: [order_id, amount]
      properties:
        order_id: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    business_id: args.order_id
    facts:
      order: {from: get_order, where: result.order_id == args.order_id}
    grounded: [order_id]
    related_ids: [facts.order.owner, result.refund_id]
    editable: [amount, note]
    rules:
      - name: own-orders
        when: facts.order.owner != user
        then: deny
        message: That order belongs to another customer.
      - name: large
        when: args.amount > 500
        then: review
        approvers: finance
        quorum: 2
        message: Refunds over 500 need two people from finance.
  close_account:
    risk: high
    description: Close a customer's account for good.
    business_id: args.customer
    expires_after: 72h

roles:
  support: {call: ["*"]}
  supervisor: {approve: ["*"], grants: [halt]}
  finance: {inherits: [supervisor]}
  admin: {grants: [admin, audit, halt]}

members:
  "agent:support-bot": [support]
  "agent:returns-bot": [support]
  "user:*": [support]
  "user:mei": [finance, admin]
  "user:omar": [finance, admin]

rollout:
  support-bot:
    tier: low_risk
  returns-bot:
    tier: read_only
