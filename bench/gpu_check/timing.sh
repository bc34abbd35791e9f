# shellcheck shell=bash disable=SC2154  # Its variables are those of gpu_check.sh.
# The stages `bench`, `switches`, `speed` and `loading`.

stage_bench() {
  local model file table=$'| Model | Batch | ms a step |\n|---|---|---|'
  for model in "${models[@]}"; do
    read_model "$model"
    file=$out/$name.json
    check "$name: benchmark" record "$file" \
      "$lockstep" bench "$root/$recipe" "${common[@]}" "${settings[@]}" "${bench_options[@]}" --json
    [[ -s $file ]] || continue
    table+=$(printf '\n| %s | %d | %.2f |' "$name" "$(figure batch "$file")" "$(figure ms_per_step "$file")")
  done
  printf '\n%s\n\n' "$table" | tell
}

time_with() {
  local -x "${2?}"
  record "$1" "$lockstep" bench "$root/$recipe" "${common[@]}" "${settings[@]}" "${bench_options[@]}" --json
}

# What each of the kernels' features gains. All but the last must leave the loss as it is.
stage_switches() {
  local switch file loss='' table=$'| Switch | ms a step |\n|---|---|'
  read_model "${all_models[0]}"
  for switch in LOCKSTEP_{FUSION=1,TILES=first,FUSION=0,EARLY_LAUNCH=0,OWN_CONVOLUTIONS=0}; do
    file=$out/$name-$switch.json
    check "$name: a step with $switch" time_with "$file" "$switch"
    [[ -s $file ]] || continue
    table+=$(printf '\n| %s | %.2f |' "$switch" "$(figure ms_per_step "$file")")
    if [[ -z $loss ]]; then
      loss=$(figure loss "$file")
    elif [[ $switch != *OWN* ]]; then
      check "$name: same loss with $switch" test "$(figure loss "$file")" = "$loss"
    fi
  done
  printf '\n%s\n\n' "$table" | tell
}

beside_pytorch() {
  local options=(${market:+--market "$market"})
  if $rehearsal; then options+=(--rehearse); fi
  until_deadline "$python" "$root/bench/speed.py" cuda --program "$lockstep" "${options[@]}" \
    >"$out/speed.md"
}

# torch.compile takes minutes, so only a part's own time limits it.
stage_speed() {
  check "step times beside PyTorch meet their targets" beside_pytorch
  [[ ! -s $out/speed.md ]] || { echo && cat "$out/speed.md" && echo; } | tell
}

part_timing() {
  read_model "${all_models[0]}"
  check "$name: profile" limited "$lockstep" bench "$root/$recipe" "${common[@]}" "${settings[@]}" \
    "${bench_options[@]}" --profile "$out/profile"
  [[ ! -s $out/profile/profile.txt ]] || tell_verbatim <"$out/profile/profile.txt"
  stage_switches
  stage_speed
}

# A pause at a change of size would show as a step far longer than one of the largest size.
judge_loading() {
  "$python" - "$out"/loading-{fed,resident,peer}.json "$rehearsal" <<'PYTHON'
import json, sys
fed, resident, peer = (json.load(open(name)) for name in sys.argv[1:4])
wait, pause = fed["data_wait"], fed["ms_max"] / resident["ms_per_step"]
speed = fed["batch"] / fed["ms_mean"] / (peer["batch"] / peer["ms_per_step"])
print(f"{wait:.1%} waiting for data (aim: under 5%)")
print(f"the longest step is {pause:.2f} times one of the largest size (aim: under 1.5)")
print(f"{1000 * fed['batch'] / fed['ms_mean']:.0f} images/s, {speed:.2f} times PyTorch's (aim: 1.5)")
sys.exit(sys.argv[4] == "false" and not (wait < 0.05 and pause < 1.5 and speed >= 1.5))
PYTHON
}

stage_loading() {
  local before=$failures bench
  read_model "ppyolo inputs/detect/ppyolo.yaml scenes"
  bench=("$lockstep" bench "$root/$recipe" "${common[@]}" "${settings[@]}" --json)
  need_data scenes
  check "ppyolo: from JPEGs" record "$out/loading-fed.json" \
    "${bench[@]}" --data "$out/scenes" --image-cache off "${loading_options[@]}"
  check "ppyolo: resident" record "$out/loading-resident.json" "${bench[@]}" "${bench_options[@]}"
  check "ppyolo: PyTorch" record "$out/loading-peer.json" \
    "$python" "$root/bench/ppyolo_peer.py" step --device "$peer_device" "${detector_peer_options[@]}"
  ((failures > before)) || judge_loading | tell_verbatim || ((++failures))
}

