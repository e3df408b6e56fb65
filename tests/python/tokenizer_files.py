"""GPT-2's tokenizer in each library's form, from the model hub, and small tokenizers that are made here."""

import functools
import json
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TEXT = 50256
GPT2_PATTERN = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""


@functools.cache
def hub_file(model, name):
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(model, name)


def gpt2_for_tiktoken():
    import tiktoken

    # The vocabulary writes the bytes that do not print as the characters from 256 on.
    printing = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printing]
    byte_of = {chr(byte): byte for byte in printing} | {chr(256 + at): byte for at, byte in enumerate(others)}
    vocabulary = json.loads(Path(hub_file(GPT2, "vocab.json")).read_text())
    special = {"<|endoftext|>": vocabulary.pop("<|endoftext|>")}
    ranks = {bytes(map(byte_of.get, token)): number for token, number in vocabulary.items()}
    return tiktoken.Encoding("gpt2-from-files", pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens=special)


def small_tokenizer(texts, special, size=400):
    """Byte-level BPE, as GPT-2's is. The special tokens have the first ids."""
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
