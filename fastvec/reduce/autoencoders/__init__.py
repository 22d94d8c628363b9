"""The dense, convolutional and recurrent autoencoders."""
