"""Derive the default blend's members and prior weights from a folder of tasks."""
