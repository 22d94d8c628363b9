"""The layers and the training loop that the window model and the autoencoders share."""
