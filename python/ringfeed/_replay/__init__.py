"""A replay buffer in shared memory, whose sampler never waits for its pushers."""
