"""Application layer: the operations that IVR platforms and operators perform on a router."""
