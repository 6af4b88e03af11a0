"""What a model is: the networks, the bundle on disk, photo to pixels, scores to answer."""
