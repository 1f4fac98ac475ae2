#!/bin/sh
# A stand-in for a payment service, which a real tool would send the key as `Idempotency-Key`.
# It adds the key and the order of each request to the file that $REFUNDS names.
read -r arguments || exit 1
order=${arguments#[}
order=${order%]}
echo "$MANYWORLDS_CALL $order" >>"${REFUNDS:-/dev/null}"
echo "{\"order\": $order}"
