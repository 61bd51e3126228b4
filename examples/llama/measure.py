"""The `llama` program beside transformers.

measure.py logits PROGRAM FOLDER [OPTION]...   its logits and its greedy tokens, against f32 on the CPU
measure.py speed PROGRAM FOLDER [OPTION]...    tokens a second on a GPU, with random weights in the folder's shape
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

PROMPT = "Why is the sky blue?"
CHECKED_TOKENS = 32
TIMED_TOKENS = 256
ROUNDS = 3


def generate(program: str, folder: Path, tokens: int, options: list[str]) -> str:
    """Gives what the program reports."""
    command = [program, str(folder), PROMPT, f"--tokens={tokens}", *options]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


def prompt_tokens(folder: Path) -> list[int]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": PROMPT}]
    return list(tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False))


def compare_logits(program: str, folder: Path, options: list[str]) -> None:
    with tempfile.NamedTemporaryFile("r") as trace:
        generate(program, folder, CHECKED_TOKENS, [f"--trace={trace.name}", *options])
        start, *steps = map(json.loads, trace)
    if start["prompt"] != prompt_tokens(folder):
        raise AssertionError("the prompt's tokens differ")
    tokens = torch.tensor([step["token"] for step in steps])
    seen = torch.cat([torch.tensor(start["prompt"]), tokens[:-1]])[None]

    def logits_in(dtype: torch.dtype) -> torch.Tensor:
        return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)(seen).logits[0, -len(steps) :].float()

    exact = logits_in(torch.float32)
    contenders = {
        "kernsmith": torch.tensor([step["logits"] for step in steps]),
        "transformers": logits_in(torch.bfloat16),
    }
    print(f"| over {len(steps)} tokens | RMS error | greatest error | other greedy tokens | their greatest gap |")
    print("|---|--:|--:|--:|--:|")
    for name, logits in contenders.items():
        errors = logits - exact
        gaps = exact.amax(1) - exact.gather(1, logits.argmax(1, keepdim=True))[:, 0]
        cells = [errors.square().mean().sqrt(), errors.abs().max(), gaps.count_nonzero(), gaps.max()]
        print(f"| {name} | " + " | ".join(f"{float(cell):.3g}" for cell in cells) + " |")


def compare_speed(program: str, folder: Path, options: list[str]) -> None:
    # With no end token, both go on to the limit.
    config = AutoConfig.from_pretrained(folder, eos_token_id=None)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    with tempfile.TemporaryDirectory() as random:
        model.save_pretrained(random)
        for path in folder.glob("tokenizer*.json"):
            shutil.copy(path, random)
        reports = [generate(program, Path(random), TIMED_TOKENS, options) for _ in range(ROUNDS)]
    rates = re.findall(rf"^{TIMED_TOKENS} tokens .* at (\S+) a second", "".join(reports), re.MULTILINE)
    print(f"kernsmith: {statistics.median(map(float, rates)):.0f} tokens a second")

    model.cuda()
    prompt = torch.tensor([prompt_tokens(folder)], device="cuda")

    def seconds(tokens: int) -> float:
        start = time.perf_counter()
        # A static cache makes `generate` compile its step, with CUDA graphs.
        model.generate(prompt, max_new_tokens=tokens, do_sample=False, cache_implementation="static").cpu()
        return time.perf_counter() - start

    seconds(TIMED_TOKENS)
    # Neither is charged for the prompt or the first token.
    taken = statistics.median(seconds(TIMED_TOKENS) - seconds(1) for _ in range(ROUNDS))
    print(f"transformers: {(TIMED_TOKENS - 1) / taken:.0f} tokens a second")


if __name__ == "__main__":
    modes = {"logits": compare_logits, "speed": compare_speed}
    if len(sys.argv) < 4 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    with torch.no_grad():
        modes[sys.argv[1]](sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
