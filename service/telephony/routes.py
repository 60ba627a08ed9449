"""Combines the routes of all streaming and telephony adapters."""

from fastapi import APIRouter

from callrouter.service.telephony import json_dialogue, lookup, stream, voicexml
from callrouter.service.telephony.asterisk import routes as asterisk
from callrouter.service.telephony.genesys import routes as genesys
from callrouter.service.telephony.twilio import routes as twilio

routes = APIRouter()
for module in (stream, lookup, json_dialogue, twilio, voicexml, asterisk, genesys):
    routes.include_router(module.routes)
