"""Routes for webhooks."""

from foureyes.api.routing import v1_router

router = v1_router("webhooks")
