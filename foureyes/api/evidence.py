"""Routes for evidence."""

from foureyes.api.routing import v1_router

router = v1_router("evidence")
