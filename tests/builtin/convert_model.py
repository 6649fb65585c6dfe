"""convert_model.py FOLDER OUT.gguf

Downloads SmolLM2-135M-Instruct and writes it as GGUF: conda-forge's llama.cpp comes without a converter.
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import hf_hub_download

folder, out = Path(sys.argv[1]), sys.argv[2]
for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]:
    hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name, local_dir=folder)
config, tokenizer, chat = (
    json.loads((folder / f"{name}.json").read_text()) for name in ["config", "tokenizer", "tokenizer_config"])
heads, key_heads, layers = config["num_attention_heads"], config["num_key_value_heads"], config["num_hidden_layers"]

writer = gguf.GGUFWriter(out, "llama")
writer.add_block_count(layers)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(key_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(vocabulary)
writer.add_token_types([3 if index in special else 1 for index in range(len(vocabulary))])
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
raw = (folder / "model.safetensors").read_bytes()
header = 8 + struct.unpack("<Q", raw[:8])[0]
for name, tensor in json.loads(raw[8:header]).items():
    if name == "__metadata__":
        continue
    assert tensor["dtype"] == "BF16"
    start, end = (header + offset for offset in tensor["data_offsets"])
    values = (numpy.frombuffer(raw[start:end], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
    # GGUF interleaves the rotary pairs.
    if rotated := heads if "q_proj" in name else key_heads if "k_proj" in name else 0:
        values = values.reshape(rotated, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values.astype("<f2") if values.ndim == 2 else values)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
