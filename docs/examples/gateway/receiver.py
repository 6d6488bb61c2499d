"""Receives Allot's webhooks, and turns each closed invoice into a Stripe invoice.

    pip install standardwebhooks stripe
    STRIPE_API_KEY=sk_test_... gunicorn --bind 127.0.0.1:8001 receiver:app

It takes a tenant's name for its Stripe customer's id.
"""

import logging
import os
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from wsgiref.types import StartResponse, WSGIEnvironment

import stripe
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

import allot

verifier = Webhook(Path("webhook-secret").read_text().strip())
api = stripe.StripeClient(os.environ["STRIPE_API_KEY"],
                          base_addresses={"api": os.environ.get("STRIPE_API_BASE", stripe.DEFAULT_API_BASE)})


def bill(tenant: str, period: str) -> None:
    """A message may come again, also after Stripe has forgotten a key. So each step looks first."""
    invoice = allot.Admin().invoice(tenant, period)
    name, currency = f"allot-{invoice['number']}", invoice["currency"].lower()
    earlier = api.v1.invoices.list({"customer": tenant}).auto_paging_iter()
    draft = next((each for each in earlier if each.number == name), None) or api.v1.invoices.create(
        {"customer": tenant, "currency": currency, "number": name}, {"idempotency_key": name})
    if draft.status != "draft":
        return
    added = len(list(api.v1.invoice_items.list({"invoice": draft.id}).auto_paging_iter()))
    for line in invoice["lines"][added:]:
        cents = int(Decimal(line["amount"]).scaleb(invoice["currency_places"]))
        api.v1.invoice_items.create({"customer": tenant, "invoice": draft.id, "currency": currency,
                                     "amount": cents, "description": line["description"]},
                                    {"idempotency_key": f"{name}-{line['number']}"})
    api.v1.invoices.finalize_invoice(draft.id, {"auto_advance": True})


def app(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    headers = {f"webhook-{name}": environ.get(f"HTTP_WEBHOOK_{name.upper()}", "")
               for name in ("id", "timestamp", "signature")}
    try:
        message = verifier.verify(environ["wsgi.input"].read(), headers)
    except (WebhookVerificationError, ValueError):
        respond("401 Unauthorized", [])
        return []
    if message["type"] == "invoice.closed":
        bill(message["data"]["tenant"], message["data"]["period"])  # after an error, Allot sends it again
    else:
        logging.warning("%s: %s", message["type"], message["data"])
    respond("204 No Content", [])
    return []
