#!/usr/bin/env bash
# Usage: tests/acceptance/text_overfit.sh ICDAR_2015
# Trains DBNet on an ImageNet ResNet-18, on the first 20 training images that have legible text, and
# evaluates it on the same images, whole, at 960x544. Fails unless hmean reaches 0.8. ICDAR_2015
# holds PaddleOCR's lists.
set -euo pipefail
data=$(realpath "${1:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
if (($# != 1)); then usage tests/acceptance/text_overfit.sh; fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/raw"
ln -s "$data"/*/ "$folder/raw/"
grep -m 20 -E '"transcription": "[^#]' "$data/train_icdar2015_label.txt" |
  tee "$folder/raw/val.txt" >"$folder/raw/train.txt"

cat >"$folder/recipe.yaml" <<END
task: text
batch: 4
lanes: 1
steps: 3000
image: {size: [160, 160]}
augment: {crop: window, on_text: 0.8, flip: 0, rotate: [0, 0], scale: [0.75, 0.756]}
targets: {min_size: 5}
model: {backbone: resnet18, weights: timm/resnet18.a1_in1k, fpn_channels: 96}
freeze: {layers: [backbone.]}
optimizer: {kind: adam, lr: 0.005}
schedule: {kind: cosine, warmup_steps: 30}
eval: {size: [544, 960], batch: 1}
output: {threshold: 0.45, min_score: 0.5}
END
train() {
  "${LOCKSTEP:-build/lockstep}" train "$folder/recipe.yaml" --data "$folder/raw" \
    --cache-dir "$folder/cache" --device cpu --threads 1 "$@"
}

# A frozen backbone makes steps cheap, so only the second run trains half of it.
train --out "$folder/head"
train --out "$folder/whole" --set "model.weights=$folder/head/checkpoint.h5" --set seed=1 \
  --set steps=1600 --set 'image.size=[192, 192]' --set optimizer.lr=0.003 \
  --set 'freeze.layers=[backbone.conv1, backbone.bn1, backbone.layer1, backbone.layer2]' \
  --set 'optimizer.lr_factors=[backbone.=0.25]' | tee "$folder/log"
grep -oE 'hmean [0-9.]+' "$folder/log" | awk '{ last = $2 } END { exit !(last >= 0.8) }'
