"""The inside of the wrapper that Accelerate's prepare_data_loader() returns, without importing Accelerate."""

from typing import Any


def inner_loader(prepared: Any) -> Any:
    return prepared.base_dataloader


def replace_inner_loader(prepared: Any, loader: Any) -> None:
    prepared.base_dataloader = loader
    prepared.dl_state_dict = prepared.base_dataloader.state_dict()
