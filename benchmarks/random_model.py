"""Write a random model of Llama 3.2 3B's shape, 6.4 GB in bfloat16, to measure memory with."""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.random_model", description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    config = LlamaConfig(
        vocab_size=128_256,
        hidden_size=3_072,
        intermediate_size=8_192,
        num_hidden_layers=28,
        num_attention_heads=24,
        num_key_value_heads=8,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    print(f"{model.num_parameters():,} parameters")


if __name__ == "__main__":
    main()
