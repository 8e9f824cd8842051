"""Vision tower, two-layer projector and LLM, joined as transformers' stock Llava (paper, figure 4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    LlavaConfig,
    LlavaForConditionalGeneration,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)
from transformers.models.llava.modeling_llava import LlavaMultiModalProjector

from llava_raster.codec import Codec
from llava_raster.conversation import RASTER, Raster
from llava_raster.kernels import ONEDNN
from llava_raster.machine import device
from llava_raster.pretrained import load_pretrained
from llava_raster.settings import Backbones
from llava_raster.tower import load_tower, pixel_scale, refit, tokens_of

LLAMA_LIKE = ("llama", "mistral", "phi3", "qwen2", "qwen3")  # the kinds of LLM whose layers `forward` computes


@dataclass(frozen=True)
class Network:
    """A stock Llava and its tokenizer."""

    llava: LlavaForConditionalGeneration
    tokenizer: PreTrainedTokenizerBase

    @property
    def raster_token(self) -> int:
        return self.llava.config.image_token_id

    def codec(self, raster: bool, chat: bool) -> Codec:
        return Codec(self.tokenizer, (self.raster_token,) * self.llava.config.image_seq_length * raster, chat)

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
    # The last test also heeds ONEDNN_MAX_CPU_ISA.
    native = ONEDNN and torch.cpu.get_capabilities().get("avx512_bf16") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def assemble(backbones: Backbones, raster_size: int, channels: int = 3, pretrained: bool = True) -> Network:
    """The parts as one network for rasters of this size and depth. It draws on torch's global generator.

    If it is `pretrained`, the LLM is read straight onto the GPU, so no rank holds it in host memory.
    If not, only configurations are read, and the weights are random or on the meta device.
    """
    shape = backbones.tower_layer, raster_size, channels
    if backbones.llava:
        llava = (network := _load_llava(backbones, pretrained)).llava
        if not hasattr(llava.config, "pixel_mean"):
            llava.model.vision_tower = refit(llava.model.vision_tower, *shape)
        elif (own := llava.config.vision_config).image_size != raster_size or own.num_channels != channels:
            raise ValueError(
                f"It was trained on rasters of {own.image_size} pixels and {own.num_channels} channels, and these have "
                f"{raster_size} and {channels}."
            )
        llava.model.vision_tower.float()
    else:
        with torch.random.fork_rng([]):  # so that the projector starts the same whatever the tower's shape
            tower = load_tower(backbones.tower, *shape, pretrained)
        llava = (network := _join(tower, backbones, pretrained)).llava
    if not torch.cuda.is_available():  # see `kernels.PlainAttention`
        llava.model.vision_tower.set_attn_implementation("eager")
    scale = [getattr(llava.config, key, [])[:3] for key in ("pixel_mean", "pixel_std")]
    mean, std = scale if all(scale) else pixel_scale(backbones.sources[-1])
    tokens, class_token = tokens_of(llava.model.vision_tower)
    llava.config.update(
        {
            "vision_config": llava.model.vision_tower.config,
            "image_seq_length": tokens,
            "vision_feature_layer": -1,  # the layers after the chosen one are gone
            "vision_feature_select_strategy": "default" if class_token else "full",  # the patches alone
            "pixel_mean": mean + [fmean(mean)] * (channels - 3),
            "pixel_std": std + [fmean(std)] * (channels - 3),
        }
    )
    return Network((llava.to(device()) if pretrained else llava).eval(), network.tokenizer)


def _join(tower: PreTrainedModel, backbones: Backbones, pretrained: bool) -> Network:
    """A tower and an LLM with a fresh projector between them."""
    llm, tokenizer = _load_llm(backbones.llm, training_dtype(backbones.precision), pretrained)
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
    return Network(llava, tokenizer)


def _load_llava(backbones: Backbones, pretrained: bool) -> Network:
    name, dtype = backbones.sources[0], training_dtype(backbones.precision)
    if (config := AutoConfig.from_pretrained(name, trust_remote_code=False)).model_type != "llava":
        raise ValueError(f"{name} is a {config.model_type} model, and not a stock llava checkpoint.")
    _require_llama_like(name, config.text_config)
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not hasattr(config, "pixel_mean"):  # which marks one of ours
        tokenizer.chat_template = ProcessorMixin.get_processor_dict(name)[0].get("chat_template")
    return Network(_weighted(AutoModelForImageTextToText, name, config, dtype, pretrained), tokenizer)


def _load_llm(name: str, dtype: torch.dtype, pretrained: bool) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The LLM and its tokenizer, with one more token to stand for a patch of the raster."""
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    _require_llama_like(name, config)
    llm = _weighted(AutoModelForCausalLM, name, config, dtype, pretrained)
    tokenizer.add_tokens([RASTER], special_tokens=True)
    known = llm.config.vocab_size
    if len(tokenizer) > known:
        llm.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
        # An average row never gets more than an average logit, so the LLM's predictions stay as they were.
        for table in llm.get_input_embeddings().weight.data, llm.get_output_embeddings().weight.data:
            table[known:] = table[:known].mean(0)
    return llm, tokenizer


def _require_llama_like(name: str, config: Any) -> None:
    if config.model_type not in LLAMA_LIKE:
        raise ValueError(f"The LLM of {name} is a {config.model_type} model, and must be {' or '.join(LLAMA_LIKE)}.")
    if config.hidden_act != "silu":
        raise ValueError(f"The LLM of {name} has the activation {config.hidden_act}, and must have silu.")


def _weighted(auto: Any, name: str, config: Any, dtype: torch.dtype, pretrained: bool) -> PreTrainedModel:
    if pretrained:
        return load_pretrained(auto, name, dtype=dtype, device_map=device())
    return auto.from_config(config, dtype=dtype, trust_remote_code=False)
