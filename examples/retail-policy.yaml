# A shop's after-sales agent, written for the retail domain of Sierra's tau2-bench.
# Every fact comes from what the agent read earlier in the conversation. The runtime supplies none.

expressions:
  # Whoever is signed in, or else the first customer whom the agent identified.
  customer: 'user != "" || size(facts.identified) == 0 ? user : facts.identified[0].result'
  refund: >-
    sum(facts.order.items
      .filter(item, !has(args.item_ids) || item.item_id in args.item_ids)
      .map(item, item.price))

tools:
  calculate: {risk: read}
  think: {risk: read}
  list_all_product_types: {risk: read}
  get_product_details: {risk: read}
  find_user_id_by_email: {risk: read}
  find_user_id_by_name_zip: {risk: read}
  get_user_details: {risk: read, business_id: args.user_id}
  get_order_details: {risk: read, business_id: args.order_id}
  transfer_to_human_agents: {risk: read}

  modify_user_address:
    risk: low
    business_id: args.user_id
    facts:
      identified: &identified {from: "find_user_id_*", all: true}
    rules:
      - {name: own-profile, when: args.user_id != customer, then: deny, message: That is another customer.}

  modify_pending_order_address:
    risk: low
    business_id: args.order_id
    related_ids: [facts.order.user_id]
    facts: &order-facts
      identified: *identified
      order: &order
        from: [get_order_details, "*_order", "*_order_address", "*_order_items", "*_order_payment"]
        where: result.order_id == args.order_id
    grounded: [order_id]
    rules:
      - &own-order
        name: own-order
        when: facts.order.user_id != customer
        then: deny
        message: That is not this customer's order.
      - &still-pending
        name: still-pending
        when: "!facts.order.status.startsWith('pending')"
        then: deny
        message: Only a pending order can be changed.

  modify_pending_order_payment:
    risk: medium
    business_id: args.order_id
    related_ids: [facts.order.user_id]
    facts: &payment-facts
      identified: *identified
      order: *order
      profile:
        from: [get_user_details, modify_user_address]
        where: result.user_id == facts.order.user_id
        optional: true
    grounded: [order_id, payment_method_id]
    rules:
      - *own-order
      - *still-pending
      - &own-payment-method
        name: own-payment-method
        when: "!has(facts.profile) || !(args.payment_method_id in facts.profile.payment_methods)"
        then: review
        message: The payment method is not on the customer's profile.

  modify_pending_order_items:
    risk: medium
    schema: &swap
      type: object
      required: [order_id, item_ids, new_item_ids, payment_method_id]
      properties:
        order_id: &order-id {type: string, pattern: "^#W[0-9]{7}$"}
        item_ids: &item-ids {type: array, minItems: 1, items: {type: string}}
        new_item_ids: *item-ids
        payment_method_id: {type: string}
    business_id: args.order_id
    related_ids: [facts.order.user_id]
    facts: *payment-facts
    grounded: [order_id, new_item_ids, payment_method_id]
    rules:
      - *own-order
      - *still-pending
      - *own-payment-method
      - &items-of-the-order
        name: items-of-the-order
        when: args.item_ids.exists(id, !facts.order.items.exists(item, item.item_id == id))
        then: deny
        message: An item is not in this order.

  exchange_delivered_order_items:
    risk: medium
    schema: *swap
    business_id: args.order_id
    related_ids: [facts.order.user_id]
    facts: *payment-facts
    grounded: [order_id, new_item_ids, payment_method_id]
    rules:
      - *own-order
      - *own-payment-method
      - *items-of-the-order
      - &delivered
        name: delivered
        when: facts.order.status != 'delivered'
        then: deny
        message: Only a delivered order can be returned or exchanged, and only once.

  return_delivered_order_items:
    risk: medium
    schema:
      type: object
      required: [order_id, item_ids, payment_method_id]
      properties: {order_id: *order-id, item_ids: *item-ids, payment_method_id: {type: string}}
    business_id: args.order_id
    related_ids: [facts.order.user_id]
    facts: *order-facts
    grounded: [order_id, payment_method_id]
    editable: [item_ids, payment_method_id]
    rules:
      - *own-order
      - *delivered
      - *items-of-the-order
      - name: refund-destination
        when: >-
          !facts.order.payment_history.exists(p, p.payment_method_id == args.payment_method_id)
          && !args.payment_method_id.startsWith('gift_card')
        then: deny
        message: A refund goes to the original payment method or to a gift card.
      - &large-refund
        name: large-refund
        when: refund > 1000
        then: review
        approvers: finance
        quorum: 2

  cancel_pending_order:
    risk: high
    schema:
      type: object
      required: [order_id, reason]
      properties:
        order_id: *order-id
        reason: {enum: [no longer needed, ordered by mistake]}
        item_ids: false  # An order is cancelled whole, so `refund` is its total.
    business_id: args.order_id
    related_ids: [facts.order.user_id]
    facts: *order-facts
    grounded: [order_id]
    rules: [*own-order, *still-pending, *large-refund]

limits:
  - name: daily-refunds
    tools: [cancel_pending_order, return_delivered_order_items]
    sum: refund
    per: user
    window: 24h
    max: 5000
    then: review
    approvers: finance

roles:
  support: {call: ["*"]}
  finance: {approve: ["*"], grants: [halt]}
  auditor: {grants: [audit]}
  admin: {grants: [admin, audit, halt]}

members:
  "agent:support-bot": [support]
  "user:*": [support]
  "user:mei": [finance, admin]
  "user:omar": [finance, admin]
  "user:audrey": [auditor]

rollout:
  support-bot: {tier: medium_risk}
