"""The short names by which bindings call TensorFlow."""

MODULES = {"tf": "tensorflow", "x": "tensorflow.Tensor"}


def moved(name: str, rank: int, axis: int, place: int) -> str:
    """The expression for a tensor with one axis at another place."""
    order = [other for other in range(rank) if other != axis % rank]
    order.insert(place % rank, axis % rank)
    return name if order == sorted(order) else f"tf.transpose({name}, {order})"


def on_channels_last(call: str, spatial_axes: int, channels_last: bool) -> str:
    """`@` stands for the image, in the layout that TensorFlow's jobs use."""
    if channels_last:
        return call.replace("@", "x")
    return moved(call.replace("@", moved("x", spatial_axes + 2, 1, -1)), spatial_axes + 2, -1, 1)


def channels_first_format(spatial_axes: int) -> str:
    return f"data_format='NC{'DHW'[3 - spatial_axes :]}'"
