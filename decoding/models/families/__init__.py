"""Each architecture's checkpoint, mapped onto `TransformerWeights`."""
