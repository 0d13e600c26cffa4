"""The incremental decoder that all Transformer families share."""
