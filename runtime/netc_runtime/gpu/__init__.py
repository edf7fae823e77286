"""Running on an NVIDIA GPU. Only `providers` needs one: the rest works on any device's memory."""
