"""Vision tower, two-layer projector and LLM, joined as transformers' stock Llava (paper, figure 4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoTokenizer,
    ImageProcessingMixin,
    LlavaConfig,
    LlavaForConditionalGeneration,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.llava.modeling_llava import LlavaMultiModalProjector

from llava_raster.attention import TREE_ATTENTION
from llava_raster.codec import Codec
from llava_raster.processor import Raster
from llava_raster.settings import Backbones
from llava_raster.template import RASTER, Template

TOWERS = ("clip_vision_model", "dinov2")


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
        return Codec(self.tokenizer, placeholders, chat=template.prompt == "full")

    def pixels(self, rasters: Sequence[Raster]) -> Tensor:
        """Rasters standardised as the tower's pretraining pictures were."""
        mean, std = torch.tensor([self.llava.config.pixel_mean, self.llava.config.pixel_std])[..., None, None]
        return (torch.from_numpy(np.stack(rasters)) - mean) / std


def training_dtype(precision: str) -> torch.dtype:
    """The type of frozen weights and of arithmetic. Emulated bf16 is slower than fp32, so auto avoids it."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def assemble(backbones: Backbones, raster_size: int) -> Network:
    """Join a pretrained tower and LLM with a fresh projector, drawn from torch's global generator."""
    tower = _load_tower(backbones.tower, backbones.tower_layer, raster_size)
    preprocessing, _ = ImageProcessingMixin.get_image_processor_dict(backbones.tower)
    llm, tokenizer = _load_llm(backbones.llm, training_dtype(backbones.precision))
    config = LlavaConfig(
        vision_config=tower.config,
        text_config=llm.config,
        image_token_index=tokenizer.convert_tokens_to_ids(RASTER),
        image_seq_length=(raster_size // tower.config.patch_size) ** 2,
        vision_feature_layer=-1,  # the layers after the chosen one are gone
        vision_feature_select_strategy="default",  # without the class token
        tie_word_embeddings=llm.config.tie_word_embeddings,
        pixel_mean=preprocessing["image_mean"],
        pixel_std=preprocessing["image_std"],
    )
    with torch.device("meta"):
        llava = LlavaForConditionalGeneration(config)
    llava.model.vision_tower = tower
    llava.model.multi_modal_projector = LlavaMultiModalProjector(config)
    llava.model.language_model, llava.lm_head = llm.model, llm.lm_head
    return Network(llava.eval(), tokenizer)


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


def _load_tower(name: str, layer: int, size: int) -> PreTrainedModel:
    """The tower up to `layer`, refitted to pictures of `size` pixels a side."""
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    config = getattr(config, "vision_config", config)
    if config.model_type not in TOWERS:
        raise ValueError(f"{name} is a {config.model_type} model, and the tower must be CLIP or DINOv2.")
    if size % config.patch_size:
        raise ValueError(f"A raster of {size} pixels is no multiple of {name}'s patch of {config.patch_size}.")
    if -layer > config.num_hidden_layers:
        raise ValueError(f"{name} has {config.num_hidden_layers} layers, so it has no layer {layer}.")
    pretrained = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, use_safetensors=True).state_dict()

    # DINOv2's `out_*` keys name its last layer, and are derived again when left out.
    kept = {key: value for key, value in config.to_dict().items() if not key.lstrip("_").startswith(("out_", "stage_"))}
    config = type(config)(**kept | {"image_size": size, "num_hidden_layers": config.num_hidden_layers + layer + 1})
    tower = AutoModel.from_config(config, dtype=torch.float32)
    side = size // config.patch_size
    tower.load_state_dict(
        {
            key: _resize_positions(pretrained[key], side) if "position_embedding" in key else pretrained[key]
            for key in tower.state_dict()
        }
    )
    return tower


def _resize_positions(table: Tensor, side: int) -> Tensor:
    """Interpolate a (..., class token + patches, width) table to a grid of `side` patches a side."""
    rows = table.flatten(0, -2)
    old = math.isqrt(len(rows) - 1)
    grid = torch.nn.functional.interpolate(rows[1:].T.reshape(1, -1, old, old), (side, side), mode="bicubic")
    return torch.cat([rows[:1], grid.flatten(2)[0].T]).reshape(*table.shape[:-2], 1 + side**2, -1)
