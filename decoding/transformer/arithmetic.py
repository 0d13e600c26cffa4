"""A Transformer's arithmetic, from the shapes of its weights."""

from decoding.protocol import Size
from decoding.transformer.weights import Affine, Stack, TransformerWeights


def transformer_size(weights: TransformerWeights) -> Size:
    decoder, attention = _stack(weights.decoder)
    size = Size(decoder, _products(weights.projection), decoder_attention=attention)
    depth, cross = len(weights.decoder.layers), weights.decoder.layers[0].cross_attention
    if not (weights.encoder and cross):
        return size
    encoder, attention = _stack(weights.encoder)
    if weights.convolutions:  # the second halves the frames, so the first runs twice as often
        assert weights.encoder.positions is not None
        encoder += _products(weights.convolutions[0], *weights.convolutions)
        size = size._replace(positions=len(weights.encoder.positions))
    return size._replace(
        decoder=decoder + depth * _products(cross.query, cross.output),
        encoder=encoder + depth * _products(cross.key, cross.value),
        encoder_attention=attention,
        cross_attention=depth * 2 * len(cross.query.weight),
    )


def _stack(stack: Stack) -> tuple[int, int]:
    """For each token, and each pair of them. Layers are alike, and reading one takes time."""
    layer, depth = stack.layers[0], len(stack.layers)
    own, wide = layer.attention, layer.feed_forward
    products = _products(own.query, own.key, own.value, own.output, wide.up, wide.gate, wide.down)
    return depth * products, depth * 2 * len(own.query.weight)


def _products(*parts: Affine | None) -> int:
    return sum(part.weight.numel() for part in parts if part)
