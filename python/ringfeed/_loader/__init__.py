"""The training process's side of a DataLoader: arguments, epochs, samplers, saved states and the worker pool."""
