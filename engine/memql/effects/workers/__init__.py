"""Capabilities that processes in any language serve, over gRPC."""
