#!/usr/bin/env bash
# Every check and figure that needs a GPU:  bash benchmarks/gpu.sh [PART...]
# It reads the files that benchmarks/fetch.py makes, from datasets/.
set -euo pipefail
record() { python benchmarks/record.py "$@"; }
CIFAR=datasets/reduced-cifar10.npz

checks() { python -m pytest -q -m gpu; }  # training in float16 and bfloat16 among them

speed() {
  python benchmarks/transforms.py --device cuda --npz $CIFAR
  python benchmarks/training.py datasets --device cuda
  python benchmarks/patchmix.py datasets/reduced-cifar100.npz --device cuda
  python benchmarks/throughput.py cuda
}

search() {
  record gpu-cifar10-quick-search search $CIFAR
  record gpu-cifar10-search search $CIFAR --preset gpu
  record gpu-cifar10-evolve evolve $CIFAR --preset gpu
}

papers() { python benchmarks/papers.py large cifar100 full wrn; }

course() { python -m augkit reproduce --out runs/gpu-course --data $CIFAR --preset gpu --precision float16; }

for part in ${@:-checks speed search papers course}; do "$part"; done
