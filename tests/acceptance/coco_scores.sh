#!/usr/bin/env bash
# Compares all twelve COCO figures with pycocotools' on real annotations: for disturbed copies of the
# truths and, if one is named, for a model. Fails if any differs by more than 1e-9.
#
#   tests/acceptance/coco_scores.sh coco/annotations/instances_val2017.json [MODEL [--set ...]]
#
# PYTHON needs tests/peers/requirements.txt; LOCKSTEP_BUILD is the build folder.
set -euo pipefail

here=$(dirname "$0")
PYTHONPATH=$here/../peers exec "${PYTHON:-python3}" "$here/lib/coco_scores.py" \
  "${1:?name a COCO file of validation images}" "${@:2}"
