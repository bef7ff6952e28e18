"""Writes a checkpoint of the SmolLM2 family for llama.cpp, in float32: write_gguf.py OWNER/NAME FILE."""

import sys

import gguf
import torch
import transformers
from transformers.utils import cached_file


def with_pairs_adjacent(kernel: torch.Tensor, heads: int) -> torch.Tensor:
    """Transformers rotates a feature of each half of a head together, and llama.cpp two neighbours."""
    return kernel.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)


def add_tokenizer(writer: gguf.GGUFWriter, name: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    special = set(tokenizer.all_special_ids)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(tokenizer))]
    )
    folder = cached_file(name, "tokenizer.json").removesuffix("tokenizer.json")
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def main() -> None:
    name, path = sys.argv[1:]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_tokenizer(writer, name)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    rotated = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for key, weight in model.named_parameters():
        heads = rotated.get(key.split(".")[-2])
        values = with_pairs_adjacent(weight, heads) if heads else weight
        writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), values.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
