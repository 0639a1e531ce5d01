"""The race at a real size, for an accelerator."""
