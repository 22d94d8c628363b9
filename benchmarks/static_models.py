"""Static sentence models beside model2vec, and WordLlama's table beside its own library.

Speed does not depend on the values in a table, so three of the models are real tokenizers from
the Hugging Face Hub with random rows. The fourth is WordLlama.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, median_time

DIM = 256
WARM_RUNS = 5
FIRST_TEXT_RUNS = 7
TOKENIZERS = {
    "WordPiece": "google-bert/bert-base-uncased",
    "Unigram": "google-t5/t5-small",
    "byte-level BPE": "openai-community/gpt2",
    "Llama BPE": None,
}
TEXTS = {
    "reviews": "reviews.jsonl",
    "STS": "labelled/sts.jsonl",
    "banking": "labelled/banking.jsonl",
}
FIRST_TEXT = {
    "model2vec": "from model2vec import StaticModel as M; M.from_pretrained({!r}).encode('A film')",
    "fastvec": "import fastvec; fastvec.load({!r}).embed('A film')",
}


def records(setup: Setup, name: str) -> list[dict]:
    with open(setup.data / TEXTS[name], encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def texts_of(setup: Setup, name: str) -> list[str]:
    return [
        row[field] for row in records(setup, name) for field in ("text", "other") if field in row
    ]


def model_folder(setup: Setup, kind: str) -> str:
    """Return a model2vec folder, which is also saved with the suffix `.fv`."""
    from huggingface_hub import hf_hub_download
    from model2vec import StaticModel
    from tokenizers import Tokenizer

    folder = setup.scratch / kind
    if not folder.exists():
        if repository := TOKENIZERS[kind]:
            tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
            shape = tokenizer.get_vocab_size(), DIM
            table = np.random.default_rng(0).standard_normal(shape, np.float32)
        else:
            tokenizer = Tokenizer.from_file(str(*(setup.data / "wordllama").glob("*.json")))
            table = fv.load(setup.data / "wordllama").matrix
        StaticModel(table, tokenizer, normalize=True).save_pretrained(folder)
        fv.load(folder).save(f"{folder}.fv")
    return str(folder)


def embed(
    contender: str, folder: str, name: str, singly: bool, warm: bool, setup: Setup
) -> Figures:
    """Time a model that has started its threads. Only if `warm` has it met the texts' words."""
    from model2vec import StaticModel

    texts = texts_of(setup, name)
    if contender == "model2vec":
        encode = StaticModel.from_pretrained(folder).encode
    else:
        encode = partial(fv.load(folder).embed, n_jobs=setup.threads)
    encode(["~"] * 100)

    def run() -> np.ndarray | list[np.ndarray]:
        return list(map(encode, texts)) if singly else encode(texts)

    figures = median_time(run, 1)
    if warm:
        figures = median_time(run, WARM_RUNS)
    if contender == "fastvec":
        expected = StaticModel.from_pretrained(folder).encode(texts[::10])
        figures["difference"] = float(np.abs(np.array(run()[::10]) - expected).max())
    return figures


def throughput(
    kind: str, name: str, setup: Setup, singly: bool = False, warm: bool = False
) -> dict[str, Figures]:
    arguments = model_folder(setup, kind), name, singly, warm, setup
    environment = {"RAYON_NUM_THREADS": str(setup.threads)}
    return {
        contender: measure(
            embed, contender, *arguments, repeats=setup.repeats, environment=environment
        )
        for contender in FIRST_TEXT
    }


def first_text(kind: str, setup: Setup) -> dict[str, Figures]:
    """Time a whole process that opens a model and embeds one text."""
    folder = model_folder(setup, kind)
    programs = {name: code.format(folder) for name, code in FIRST_TEXT.items()}
    programs["fastvec, from .fv"] = FIRST_TEXT["fastvec"].format(f"{folder}.fv")
    programs["importing NumPy alone"] = "import numpy"
    # An installed package has its bytecode, so a first round writes that for every module.
    environment = os.environ | {
        "PYTHONPYCACHEPREFIX": str(setup.scratch / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    times: dict[str, list[float]] = {name: [] for name in programs}
    for _ in range(1 + FIRST_TEXT_RUNS):  # The programs take turns, so any drift affects all alike.
        for name, code in programs.items():
            run = partial(subprocess.check_call, [sys.executable, "-c", code], env=environment)
            times[name].append(median_time(run, 1)["seconds"])
    return {name: {"seconds": statistics.median(runs[1:])} for name, runs in times.items()}


def score_sts(contender: str, setup: Setup) -> Figures:
    from scipy.stats import spearmanr

    folder: Path = setup.data / "wordllama"
    if contender == "fastvec":
        encode = partial(fv.load(folder).embed, n_jobs=setup.threads)
    else:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer
        from wordllama.inference import WordLlamaInference

        table = load_file(*folder.glob("*.safetensors"))["embedding.weight"]
        encode = WordLlamaInference(table, Tokenizer.from_file(str(*folder.glob("*.json")))).embed
    texts = texts_of(setup, "STS")
    start = time.perf_counter()
    rows = encode(texts)
    seconds = time.perf_counter() - start
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    scores = [row["score"] for row in records(setup, "STS")]
    spearman = spearmanr((rows[::2] * rows[1::2]).sum(axis=1), scores).statistic
    return {"seconds": seconds, "spearman": float(spearman)}


def wordllama(setup: Setup) -> dict[str, Figures]:
    return {name: measure(score_sts, name, setup) for name in ("wordllama", "fastvec")}


CASES: dict[str, Case] = {}
for kind in TOKENIZERS:
    CASES |= {f"{kind}, {name}": partial(throughput, kind, name) for name in TEXTS}
    CASES[f"{kind}, STS singly"] = partial(throughput, kind, "STS", singly=True)
    if kind == "WordPiece":  # Only there is model2vec close, so both are also timed warm.
        warm = partial(throughput, kind, warm=True)
        CASES |= {f"{kind}, {name}, warm": partial(warm, name) for name in TEXTS}
        CASES[f"{kind}, STS singly, warm"] = partial(warm, "STS", singly=True)
    CASES[f"{kind}, first text"] = partial(first_text, kind)
CASES["WordLlama, STS"] = wordllama
