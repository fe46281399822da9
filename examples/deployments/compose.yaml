services:
  llm:
    image: lmsysorg/sglang:v0.5.10
    volumes:
      - ..:/models:ro
    environment:
      SGLANG_ENABLE_SPEC_V2: 1
    command: >
      sglang serve --model-path /models/qwen3.5-122b-a10b-fp8
      --tp-size ${TP:-4} --api-key ${API_KEY}
