"""The routing service: request pipeline, storage, and the HTTP, telephony and CLI interfaces."""
