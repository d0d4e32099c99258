"""Stub servers, scripted harnesses and an MCP client, shared by tests and benchmarks."""
