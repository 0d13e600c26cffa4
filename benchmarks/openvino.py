"""A language model beside OpenVINO GenAI. `docs/performance.md` says how to install that.

The peer gets all cells in one continuous batch, and computes each prompt once, as we do.
"""

import argparse
import json
import time
from collections import Counter
from copy import copy
from dataclasses import replace
from itertools import product
from statistics import median
from typing import Any

import numpy as np

import decoding
from benchmarks.prompts import add_prompt_options, prompt_of
from benchmarks.sides import Ours, Setup, Side
from benchmarks.speed import WIDTHS
from sweeps.data import read_lines

Keys = dict[str, Any]
Outputs = tuple[float, list[list[tuple[int, ...]]]]  # seconds, and tokens by cell

_SAMPLE: Keys = {"strategy": "sample", "top_k": 40}
WORKS: dict[str, list[Keys]] = {
    "widths": [{"beam_size": width, "alpha": 1.0} for width in WIDTHS],
    "sampling": [
        _SAMPLE | {"temperature": temperature, "top_p": top_p, "n_best": 4}
        for temperature, top_p in product((0.2, 0.4, 0.6, 0.8, 1.0), (0.9, 1.0))
    ],
    "draws": [_SAMPLE | {"temperature": 0.8, "top_p": 1.0, "n_best": 1_000}],
}


class OurTokens(Ours):
    def time(self, cells: list[Keys]) -> Outputs:  # type: ignore[override]
        setup, own = self.setup, self.model.generation
        model = replace(self.model, network=copy(self.model.network))  # it would keep the prompt
        grid = [decoding.resolve(setup.peer, own, **cell, max_len=setup.max_len) for cell in cells]
        decoding.decode(self.model, ["a"], [replace(grid[0], max_len=2)])  # loads sampling's loops
        start = time.perf_counter()
        outputs = decoding.decode(model, setup.sentences, grid).outputs
        tokens = [[each.tokens for output in cell for each in output.n_best] for cell in outputs]
        return time.perf_counter() - start, tokens


class OpenVino:
    def __init__(self, setup: Setup) -> None:
        from transformers import AutoTokenizer

        self.setup = setup
        self.tokenizer: Any = AutoTokenizer.from_pretrained(setup.model)

    def time(self, cells: list[Keys], tokens_a_step: int) -> Outputs:
        import openvino_genai as genai
        from openvino import Tensor

        setup, scheduler = self.setup, genai.SchedulerConfig()
        scheduler.enable_prefix_caching, scheduler.max_num_batched_tokens = True, tokens_a_step
        scheduler.cache_size = 3  # GB. Growing on demand is slower
        kind = {"fp32": "f32", "bf16": "bf16"}[setup.precision]  # or it lowers them by itself
        precision = {"INFERENCE_PRECISION_HINT": kind, "KV_CACHE_PRECISION": kind}
        pipeline = genai.ContinuousBatchingPipeline(
            setup.model, scheduler, "CPU", precision | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
        )

        def generate(prompts: list[list[int]], cells: list[Keys], length: int) -> list[Any]:
            configs = [pipeline.get_config() for _ in cells]
            for seed, (config, cell) in enumerate(zip(configs, cells, strict=True)):
                config.update_generation_config(max_new_tokens=length, **_their_keys(cell, seed))
            inputs = [Tensor(np.array([prompt])) for _ in cells for prompt in prompts]
            return pipeline.generate(inputs, [config for config in configs for _ in prompts])

        generate([[5, 6, 7]], [{"beam_size": 1}], 2)  # warm, as ours is
        start = time.perf_counter()
        texts = [setup.prompt.replace("{source}", sentence) for sentence in setup.sentences]
        chats = [[{"role": "user", "content": text}] for text in texts]
        prompts = self.tokenizer.apply_chat_template(chats, add_generation_prompt=True).input_ids
        for some in filter(None, (prompts[:1], prompts[1:])):  # the shared beginning comes first
            generate(some, [{"beam_size": 1}], 1)
        tokens: list[list[tuple[int, ...]]] = [[] for _ in cells]
        for place, result in enumerate(generate(prompts, cells, setup.max_len)):
            tokens[place // len(prompts)] += map(tuple, result.m_generation_ids)
        self.tokenizer.batch_decode([list(each) for cell in tokens for each in cell])
        return time.perf_counter() - start, tokens


def _their_keys(cell: Keys, seed: int) -> Keys:
    if "beam_size" in cell:
        return {"num_beams": cell["beam_size"], "length_penalty": cell.get("alpha", 1.0)}
    keys = {key: cell[key] for key in ("temperature", "top_k", "top_p")}
    return keys | {"do_sample": True, "num_return_sequences": cell["n_best"], "rng_seed": seed}


def _chance_of_difference(ours: list[Any], theirs: list[Any]) -> float:
    """By a chi-squared test. Outputs seen under ten times count as one kind."""
    from scipy.stats import chi2_contingency

    common = [output for output, count in Counter(ours + theirs).items() if count >= 10]
    table = np.array([[*map(side.count, common), len(side)] for side in (ours, theirs)])
    table[:, -1] -= table[:, :-1].sum(axis=1)
    return chi2_contingency(table[:, table.any(axis=0)]).pvalue


def main() -> None:
    given = _parse()
    lines, prompt = read_lines(given.src), prompt_of(given) or "{source}"
    if given.src.endswith(".jsonl"):
        records = [json.loads(line) for line in lines]
        lines = [record["question"] for record in records]
        shown = [f"Question: {each['question']}\nAnswer: {each['answer']}" for each in records[-3:]]
        prompt = "\n\n".join([*shown, "Question: {source}\nAnswer:"])
    sentences, cells = tuple(lines[: given.sentences]), WORKS[given.work]
    setup = Setup(
        given.model, prompt, "transformers", "cpu", given.precision, given.max_len, sentences
    )
    sides = Side(OurTokens, setup), Side(OpenVino, replace(setup, model=given.exported))
    # The peer stops early if a request's samples do not fit in a step.
    tokens_a_step = max(given.tokens_a_step, *(2 * cell.get("n_best", 1) for cell in cells))
    ratios = []
    for _ in range(given.rounds):
        timings = sides[0].time(cells), sides[1].time(cells, tokens_a_step)
        ours, theirs = ([each for cell in side.texts for each in cell] for side in timings)
        counts = [sum(map(len, side)) for side in (ours, theirs)]
        ratios.append(timings[1].seconds / timings[0].seconds)
        if given.work == "sampling":  # the sides' samples differ in length
            ratios[-1] *= counts[0] / counts[1]
        for name, timing, count in zip(("ours", "peer"), timings, counts, strict=True):
            print(f"{name}: {timing.seconds:.2f} s, {count:,} tokens, {timing.peak_mb:,.0f} MB")
    print(f"{median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})")
    if given.work == "widths":
        equal = sum(own == other for own, other in zip(ours, theirs, strict=True))
        print(f"{equal} of {len(ours)} outputs are equal")
    if given.work == "draws":
        print(f"Equal distributions: p = {_chance_of_difference(ours, theirs):.2f}")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.openvino", description=__doc__)
    add = parser.add_argument
    add("model", help="one with a chat template")
    add("exported", help="the folder that optimum-cli wrote")
    add("src", help="sentences, or GSM8K's .jsonl, whose last three problems are the examples")
    add_prompt_options(parser)
    add("--work", choices=WORKS, default="sampling")
    add("--sentences", type=int, default=8)
    add("--max-len", type=int, default=64)
    add("--precision", choices=["fp32", "bf16"], default="fp32")
    add("--tokens-a-step", type=int, default=256, help="the peer's")
    add("--rounds", type=int, default=3)
    return parser.parse_args()


if __name__ == "__main__":
    main()
