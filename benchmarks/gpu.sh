#!/usr/bin/env bash
# Every check and figure that needs a GPU:  bash benchmarks/gpu.sh [PART...]
# It reads the files that benchmarks/reduce.py cuts, from datasets/.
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
}

# Reduced CIFAR-10 takes PBA's learning rate and weight decay.
wrn() {
  local recipe=(--preset paper --lr 0.05 --weight-decay 5e-3 --flip true --seeds "${SEEDS:-3}")
  record wrn-found train $CIFAR "${recipe[@]}" --policy runs/gpu-cifar10-search/controller-policy.json
  record wrn-published train $CIFAR "${recipe[@]}" --policy cifar10
  record wrn-cutout train $CIFAR "${recipe[@]}"
  record wrn-none train $CIFAR "${recipe[@]}" --cutout 0
}

patchmix() {
  for name in cifar10 cifar100; do
    local data=(datasets/reduced-$name.npz --preset gpu --model medium --lr 0.1 --flip true)
    record gpu-$name-evolve evolve "${data[@]}"
    record gpu-$name-none train "${data[@]}"
    record gpu-$name-guided train "${data[@]}" --mix runs/gpu-$name-evolve/guide.json
    for mix in patchmix mixup cutmix; do record gpu-$name-$mix train "${data[@]}" --mix $mix; done
  done
}

full() {
  local recipe=(datasets/cifar10.npz --preset paper --model wrn-40-2 --flip true --seeds "${SEEDS:-3}")
  record full-found train "${recipe[@]}" --policy runs/gpu-cifar10-search/controller-policy.json
  record full-published train "${recipe[@]}" --policy cifar10
  record full-cutout train "${recipe[@]}"
  record full-none train "${recipe[@]}" --cutout 0
}

course() { python -m augkit reproduce --out runs/gpu-course --data $CIFAR --preset gpu --precision float16; }

for part in ${@:-checks speed search wrn patchmix full course}; do "$part"; done
