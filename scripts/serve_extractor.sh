#!/usr/bin/env bash
# Serves the paper's extractor, Llama-3-70B-Instruct, with vLLM on two 80 GB cards. Arguments go to `vllm serve`.
# In bf16 its weights take 141 of their 160 GB. In FP8 they take half that, which leaves room for many articles at once.
exec vllm serve "${LLM:-meta-llama/Meta-Llama-3-70B-Instruct}" --host 127.0.0.1 --port 8000 \
  --tensor-parallel-size 2 --quantization fp8 --max-model-len 8192 --enable-prefix-caching "$@"
