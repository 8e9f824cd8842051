"""Vision tower, two-layer projector and LLM, joined as transformers' stock Llava (paper, figure 4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    ImageProcessingMixin,
    LlavaConfig,
    LlavaForConditionalGeneration,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)
from transformers.models.llava.modeling_llava import LlavaMultiModalProjector

from llava_raster.attention import TREE_ATTENTION
from llava_raster.codec import Codec
from llava_raster.processor import Raster
from llava_raster.settings import Backbones
from llava_raster.template import RASTER, Template
from llava_raster.tower import load_tower, refit


@dataclass(frozen=True)
class Network:
    """A stock Llava whose LLM attends over prefix trees, and its tokenizer."""

    llava: LlavaForConditionalGeneration
    tokenizer: PreTrainedTokenizerBase

    def __post_init__(self) -> None:
        self.llava.model.language_model.set_attn_implementation(TREE_ATTENTION)

    @property
    def raster_token(self) -> int:
        return self.llava.config.image_token_id

    def codec(self, template: Template) -> Codec:
        placeholders = (self.raster_token,) * self.llava.config.image_seq_length
        return Codec(self.tokenizer, placeholders if template.raster else (), chat=template.prompt == "full")

    def pixel_inputs(self, rasters: Sequence[Raster]) -> dict[str, Tensor]:
        """The network's input for `rasters`, if any, standardised as the tower's pretraining pictures were."""
        mean, std = torch.tensor([self.llava.config.pixel_mean, self.llava.config.pixel_std])[..., None, None]
        return {"pixel_values": (torch.from_numpy(np.stack(rasters)) - mean) / std} if rasters else {}


def training_dtype(precision: str) -> torch.dtype:
    """The type of frozen weights and of arithmetic. Emulated bf16 is slower than fp32, so auto avoids it."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def assemble(backbones: Backbones, raster_size: int, channels: int = 3) -> Network:
    """The pretrained parts as one network for rasters of this size and depth. It draws on torch's global generator."""
    llava, tokenizer = _load_llava(backbones) if backbones.llava else _join(backbones)
    tower = llava.model.vision_tower = refit(llava.model.vision_tower, backbones.tower_layer, raster_size, channels)
    preprocessing, _ = ImageProcessingMixin.get_image_processor_dict(backbones.sources[-1])
    mean, std = list(preprocessing["image_mean"]), list(preprocessing["image_std"])
    llava.config.update(
        {
            "vision_config": tower.config,
            "image_seq_length": (raster_size // tower.config.patch_size) ** 2,
            "vision_feature_layer": -1,  # the layers after the chosen one are gone
            "vision_feature_select_strategy": "default",  # without the class token
            "pixel_mean": mean + [fmean(mean)] * (channels - 3),
            "pixel_std": std + [fmean(std)] * (channels - 3),
        }
    )
    return Network(llava.eval(), tokenizer)


def _join(backbones: Backbones) -> tuple[LlavaForConditionalGeneration, PreTrainedTokenizerBase]:
    """A tower and an LLM with a fresh projector between them."""
    tower = load_tower(backbones.tower)
    llm, tokenizer = _load_llm(backbones.llm, training_dtype(backbones.precision))
    config = LlavaConfig(
        vision_config=tower.config,
        text_config=llm.config,
        image_token_index=tokenizer.convert_tokens_to_ids(RASTER),
        tie_word_embeddings=llm.config.tie_word_embeddings,
    )
    with torch.device("meta"):
        llava = LlavaForConditionalGeneration(config)
    llava.model.vision_tower = tower
    llava.model.multi_modal_projector = LlavaMultiModalProjector(config)
    llava.model.language_model, llava.lm_head = llm.model, llm.lm_head
    return llava, tokenizer


def _load_llava(backbones: Backbones) -> tuple[LlavaForConditionalGeneration, PreTrainedTokenizerBase]:
    name, dtype = backbones.llava, training_dtype(backbones.precision)
    if (kind := AutoConfig.from_pretrained(name, trust_remote_code=False).model_type) != "llava":
        raise ValueError(f"{name} is a {kind} model, and not a stock llava checkpoint.")
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    tokenizer.chat_template = ProcessorMixin.get_processor_dict(name)[0].get("chat_template")
    return LlavaForConditionalGeneration.from_pretrained(name, dtype=dtype, use_safetensors=True), tokenizer


def _load_llm(name: str, dtype: torch.dtype) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The LLM and its tokenizer, with one more token to stand for a patch of the raster."""
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    llm = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, use_safetensors=True, trust_remote_code=False)
    tokenizer.add_tokens([RASTER], special_tokens=True)
    known = llm.config.vocab_size
    if len(tokenizer) > known:
        llm.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
        # An average row never gets more than an average logit, so the LLM's predictions stay as they were.
        for table in llm.get_input_embeddings().weight.data, llm.get_output_embeddings().weight.data:
            table[known:] = table[:known].mean(0)
    return llm, tokenizer
