class ReplayBuffer:
    pass
