"""Tiny random backbones and a small simulated region, which go through the same code as the real ones."""

import os
import string
from pathlib import Path

import nltk.data
import pytest
import torch
from hypothesis import settings
from simulator import simulate
from tiny_wordnet import write_wordnet
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    BertConfig,
    BertModel,
    BertTokenizer,
    CLIPConfig,
    CLIPImageProcessorPil,
    CLIPModel,
    Dinov2Config,
    Dinov2Model,
    LlamaConfig,
    LlamaForCausalLM,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    SiglipVisionConfig,
    SiglipVisionModel,
)
from transformers import PreTrainedTokenizerFast as FastTokenizer

import cllmate
from cllmate.data import prompts
from cllmate.events.record import event_lines
from cllmate.recipes import load_recipe
from llava_raster.model import assemble

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Shaped like Llama 3's: a turn ends with a token that is not the end of text.
CHAT = (
    "<bos>{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}<eot>{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
# Shaped like Llava 1.5's: a turn is a list of typed parts, and neither the start nor an end is marked.
TYPED_CHAT = (
    "{% for m in messages %}{{ m.role | upper }}: {% for part in m.content %}"
    "{% if part.type == 'image' %}<image>{% elif part.type == 'text' %}{{ part.text }} {% endif %}"
    "{% endfor %}{% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)
TEST_FROM = "2020-01-01"


def pytest_collection_modifyitems(items):
    for item in items:
        if {"trained", "trained_overrides", "taught"}.intersection(item.fixturenames):  # each trains a model first
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def wordnet(tmp_path_factory):
    """A tiny one in NLTK's path, here and in subprocesses, so that no test fetches the real one."""
    folder = tmp_path_factory.mktemp("nltk_data")
    os.environ["NLTK_DATA"], nltk.data.path[:] = str(folder), [str(folder)]
    return write_wordnet(folder / "corpora" / "wordnet.zip")


@pytest.fixture(scope="session")
def simulated():
    return simulate(days=1000)


@pytest.fixture(scope="session")
def data(simulated, tmp_path_factory):
    """The `events` and `weather` arguments of a run."""
    events, weather = simulated
    folder = tmp_path_factory.mktemp("data")
    (folder / "events.jsonl").write_text(event_lines(events))
    weather.to_netcdf(folder / "weather.nc")
    return {"events": folder / "events.jsonl", "weather": folder / "weather.nc"}


@pytest.fixture(scope="session")
def backbones(simulated, tmp_path_factory):
    """A folder with `llm`, `dinov2`, `siglip`, `clip`, `llava` and `bert` checkpoints."""
    folder = tmp_path_factory.mktemp("backbones")
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer, bpe.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    text = [
        prompts.FULL_TASK,
        prompts.VERDICT_TASK,
        prompts.COMPACT_TASK,
        prompts.MONTHS,
        *(f" {w}" for w in prompts.WARMTH | prompts.WIND | prompts.RAIN | prompts.LIKELIHOOD),
        *(f" {e.event}" for e in simulated[0]),
    ]
    special = ["<bos>", "<eos>", "<turn>", "<eot>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        text, trainers.BpeTrainer(vocab_size=500, special_tokens=special, initial_alphabet=alphabet)
    )
    tokenizer = FastTokenizer(tokenizer_object=bpe, bos_token="<bos>", eos_token="<eos>", chat_template=CHAT)
    tokenizer.save_pretrained(folder / "llm")

    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    llm = LlamaConfig(
        **shape,
        vocab_size=len(tokenizer),
        num_hidden_layers=2,
        num_key_value_heads=2,
        initializer_range=0.15,  # wide enough for a frozen head to express a confident answer
        tie_word_embeddings=True,
    )
    LlamaForCausalLM(llm).save_pretrained(folder / "llm")
    vision = {**shape, "num_hidden_layers": 3, "image_size": 56, "patch_size": 14}
    towers = {
        "dinov2": Dinov2Model(Dinov2Config(**vision)),
        "clip": CLIPModel(CLIPConfig(vision_config=vision, text_config={**shape, "num_hidden_layers": 1})),
        "siglip": SiglipVisionModel(SiglipVisionConfig(**vision)),
    }
    for name, tower in towers.items():
        tower.save_pretrained(folder / name)
        scaling = '{"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.3]}'
        (folder / name / "preprocessor_config.json").write_text(scaling)

    tokenizer.add_special_tokens({"extra_special_tokens": ["<image>"], "pad_token": "<eos>"})
    tokenizer.add_bos_token, llm.vocab_size = True, len(tokenizer) + 10
    image_token = tokenizer.convert_tokens_to_ids("<image>")
    stock = LlavaConfig(text_config=llm, vision_config=vision, image_token_index=image_token, image_seq_length=16)
    LlavaForConditionalGeneration(stock).save_pretrained(folder / "llava")
    pictures = CLIPImageProcessorPil(size={"shortest_edge": 56}, crop_size=56)
    LlavaProcessor(pictures, tokenizer, 14, "default", TYPED_CHAT, num_additional_image_tokens=1).save_pretrained(
        folder / "llava"
    )

    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *(a + b for a in ("", "##") for b in string.ascii_lowercase),
    ]
    BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder / "bert")
    BertModel(BertConfig(**shape, vocab_size=len(pieces), num_hidden_layers=2)).save_pretrained(folder / "bert")
    return folder


@pytest.fixture(scope="session")
def tiny(backbones):
    """Overrides that shrink any recipe."""
    return {
        "model.llm": str(backbones / "llm"),
        "model.tower": str(backbones / "dinov2"),
        "model.precision": "fp32",
        "model.tower_layer": -2,
        "raster.size": 28,
        "split.test_from": TEST_FROM,
        "encoder.networks": 1,
        "encoder.width": 16,
        "encoder.max_steps": 10,
        "stage1.epochs": 1,
        "stage2.max_steps": 0,
        "stage2.lr": 5e-3,
        "stage2.epochs": 1,
        "examples.soft": 0,
        "alignment.examples": 0,
        "evaluation.bertscore": "",
    }


@pytest.fixture
def build(tiny):
    """Makes a fresh untrained network, the same one for the same overrides, and gives it with its recipe."""

    def build(name="small", channels=3, **overrides):
        recipe = load_recipe(name, tiny | overrides)
        torch.manual_seed(0)
        return assemble(recipe.model, recipe.raster.size, channels), recipe

    return build


@pytest.fixture(scope="session")
def trained_overrides(tiny, backbones):
    bert = {"evaluation.bertscore": str(backbones / "bert"), "evaluation.bertscore_layer": 1}
    return (
        tiny
        | bert
        | {
            "encoder.max_steps": 0,
            "encoder.lr": 0.02,
            "encoder.weight_decay": 0.1,
            "encoder.min_reports": 12,
            "alignment.examples": 2000,
            "alignment.epochs": 2,
            "stage2.epochs": 3,
            "stage2.tower_lr": 3e-4,
            "examples.soft": 5,
        }
    )


@pytest.fixture(scope="session")
def trained(data, trained_overrides, tmp_path_factory):
    """The folder of a finished run. Tests must not change it."""
    out = tmp_path_factory.mktemp("run")
    cllmate.run(out=out, **data, overrides=trained_overrides)
    return out


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CLLMATE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; point CLLMATE_TEST_DATA at the real events and weather")
    return folder
