"""The dashboard's routes."""

from fastapi import FastAPI

from foureyes.service.service import Service


def mount_dashboard(app: FastAPI, service: Service) -> None:
    """Serve the dashboard at `/`."""
