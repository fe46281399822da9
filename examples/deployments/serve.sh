#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

MODEL=${MODEL:-../qwen3.5-122b-a10b-fp8}
export SGLANG_ENABLE_SPEC_V2=1

nohup sglang serve \
  --model-path "$MODEL" \
  --tp-size "${TP:-4}" \
  --api-key "$API_KEY" \
  > server.log 2>&1 &
