#!/usr/bin/env bash
# Checks training on one GPU, with no network: bash benchmarks/gpu_training.sh [DATA RUN]
# DATA is from `dllm-tts prepare --codec mini`, and mini is fine-tuned on it into RUN.
cd "$(dirname "$0")/.." || exit
export HF_HUB_OFFLINE=1
status=0
check() { timeout "$1" python -m "${@:2}" || status=1; }

check 90 pytest -q -k cuda tests/test_method.py tests/test_trained.py tests/test_training.py
check 150 benchmarks.training --device cuda --clips 16 --passes 4 --seconds 3 17 --steps 15
check 220 benchmarks.paper --device cuda
[ $# -lt 2 ] || check 120 dllm_tts train "$1" --init mini --device cuda --set workers=4 -o "$2"
exit $status
