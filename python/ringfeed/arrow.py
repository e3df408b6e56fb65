def from_arrow() -> None:
    raise NotImplementedError
