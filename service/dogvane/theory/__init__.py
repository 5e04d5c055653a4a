"""The stationary law of the normalized perceptron."""
