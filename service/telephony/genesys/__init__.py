"""Adapter for Genesys Cloud's Audio Connector (AudioHook version 2)."""
