#!/bin/sh
# The whole protocol with curl and jq: propose, wait, claim, run, report.
set -eu

api() {
  path=$1
  shift
  curl --silent --show-error --fail-with-body --retry 5 --retry-connrefused \
    --header "Authorization: Bearer $FOUREYES_TOKEN" --header "Content-Type: application/json" \
    "${FOUREYES_URL:-http://127.0.0.1:8000}/v1/$path" "$@"
}
field() { printf %s "$action" | jq --raw-output ".$1"; }
random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

order=order-$(random 4)
action=$(api actions --data "$(jq --null-input --arg order "$order" '{
  tool: "refund_order", arguments: {order_id: $order, amount: 800},
  request_id: "req-\($order)", idempotency_key: "refund-\($order)", on_behalf_of: "raj"}')")
id=$(field id)

while [ "$(field status)" = pending ]; do
  echo "waiting for a reviewer: $id"
  action=$(api "actions/$id?wait=60")
done
if [ "$(field status)" != approved ]; then
  field message
  exit
fi

# Claim the arguments as they are now: a reviewer may have edited them.
claim=$(printf %s "$action" | jq --arg id "$(random 16)" '{arguments, claim_id: $id}')
action=$(api "actions/$id/claim" --data "$claim")
[ "$(field execute)" = true ]

echo "paid $(field arguments.amount) for $(field arguments.order_id), idempotency key $id"

report=$(printf %s "$action" | jq '{claim_id, outcome: "succeeded", result: "refunded"}')
action=$(api "actions/$id/result" --data "$report")
field status
