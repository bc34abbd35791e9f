# shellcheck shell=bash disable=SC2154  # Its variables are those of gpu_check.sh.
# Whole runs: the stages `peer`, `accuracy` and `text`.

# whole_run RUN RECIPE [OPTION]...: trains, and keeps the figures in RUN.json. A run that is ended
# for want of time saves itself, and a later call goes on with it.
whole_run() {
  local options=()
  if $rehearsal; then options=("${common[@]:2}" "${small[@]/#/--set=}" --set "steps=$steps"); fi
  until_deadline "$lockstep" train "$root/inputs/reid/$2.yaml" --data "$out/market" --out "$out/$1" \
    --device "$device" "${@:3}" "${options[@]}" && "$lockstep" status "$out/$1" --json >"$out/$1.json"
}

# Lockstep's bot-r50 with reid_peer.py's settings, then that script.
beside_peer() {
  local length=24240 height=256 width=128 ours theirs
  if $rehearsal; then length=$steps height=32 width=16; fi
  whole_run as-peer bot-r50 --set "model.weights=$weights" --set "steps=$length" \
    --set "image.size=[$height,$width]" --set sampler.kind=random --set model.classifier_std=0.001 \
    --set loss.smoothing_over=all --set schedule.kind=cosine --set "schedule.milestones=[]" \
    --set schedule.warmup_fraction=0.1 --set schedule.warmup_factor=0 \
    --set "augment.pad=$(((width * 8 + 50) / 100))" || return
  "$python" "$root/bench/reid_peer.py" "$market" --backbone resnet50 --weights "$weights" \
    --size "$height" "$width" --steps "$length" --lr 3.5e-4 --erase 0.5 >"$out/peer.json" || return
  ours=$(figure mAP "$out/as-peer.json") && theirs=$(figure mAP "$out/peer.json") || return
  echo "mAP $ours, and PyTorch's $theirs"
  # A rehearsal's few steps, on other random batches, say nothing.
  if $rehearsal; then return; fi
  awk -v a="$ours" -v b="$theirs" 'BEGIN { exit !(a - b <= 0.01 && b - a <= 0.01) }'
}

# accuracy_row RUN WEIGHTS PUBLISHED
accuracy_row() {
  [[ -s $out/$1.json ]] || return 0
  printf '| %s | %s | %.4f | %.4f | %s |\n' "$1" "$2" "$(figure rank1 "$out/$1.json")" \
    "$(figure mAP "$out/$1.json")" "$3"
}

accuracy_heading() {
  printf "\n| Run | Weights | Rank-1 | mAP | fast-reid's mAP |\n|---|---|---|---|---|\n"
}

# published_run RECIPE MAP [OPTION]...
published_run() {
  check "$1: the whole recipe" whole_run "$1" "$1" "${@:3}"
  [[ -s $out/$1.json ]] || return 0
  local source
  source=$(sed -n 's/^ *weights: //p' "$out/$1/recipe.yaml")
  { accuracy_heading && accuracy_row "$1" "${source##*/}" "$2" && echo; } | tell
}

part_training() {
  if [[ -z $market || -z $weights ]] && ! $rehearsal; then
    echo "- NO DATA        bot-r50 on Market-1501 needs --market DIR and --weights FILE" | tell
    ((++unfinished))
    return
  fi
  need_data market
  published_run bot-r50 0.861 ${weights:+--set "model.weights=$weights"}
}

stage_peer() {
  need_data market
  check "bot-r50 beside PyTorch; on a GPU, within 0.01 mAP" beside_peer
  {
    accuracy_heading
    accuracy_row as-peer "${weights##*/}" -
    accuracy_row peer "${weights##*/}" -
    echo
  } | tell
}

stage_accuracy() {
  stage_peer
  published_run bot-r50 0.861
  published_run sbs-r50 0.882
  published_run mgn-r50-ibn 0.898
}

# It takes hours, so it has no time limit. The last evaluation counts, not the best.
learn_text() {
  "$lockstep" train "$root/inputs/text/dbnet-r18.yaml" --data "$out/icdar" --device "$device" \
    --out "${RUN:-$out/dbnet-r18}" --set "epochs=$epochs" | tee "$out/text.log" &&
    grep -oE 'hmean [0-9.]+' "$out/text.log" | awk '{ last = $2 } END { exit !(last >= 0.75) }'
}

stage_text() {
  need_data icdar
  check "dbnet-r18: test hmean of 0.75 after $epochs epochs" learn_text
  grep hmean "$out/text.log" | tail -n 1 | tell_verbatim || true
}
