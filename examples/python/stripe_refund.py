"""A refund through Stripe's SDK. Stripe drops a repeated key, so the tool is `keyed`.

Usage: python stripe_refund.py RUN PAYMENT_INTENT, with STRIPE_API_KEY set. Kill it at any point,
and run it again.
"""

import os
import sys

import stripe  # type: ignore[import]

import oncelog

stripe.api_key = os.environ["STRIPE_API_KEY"]
stripe.api_base = os.environ.get("STRIPE_API_BASE", stripe.api_base)
stripe.enable_telemetry = False
# After a resend of the SDK's own, its error would tell only of the last request.
stripe.max_network_retries = 0

log = oncelog.Client()


# Stripe keeps a key for 24 hours, and a keyed call is repeated for at most 23 by default.
@log.tool(repeat="keyed", retry=oncelog.Retry())
def refund(payment: str, cents: int) -> str:
    key = oncelog.current().key
    try:
        made = stripe.Refund.create(payment_intent=payment, amount=cents, idempotency_key=key)
    except stripe.error.StripeError as error:
        raise oncelog.http.error_for(error.http_status, error.headers, str(error)) from error
    return str(made.id)


with log.run(sys.argv[1], take_over=True) as run:
    print("Refund:", run.call("refund", refund, payment=sys.argv[2], cents=1999))
    run.end()
