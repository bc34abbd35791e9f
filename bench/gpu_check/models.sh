# shellcheck shell=bash disable=SC2034,SC2154  # Its variables are those of gpu_check.sh.
# The models that are checked, and their data.

# A name, a recipe, the data to check the promise on (or -), and any settings.
models=(
  "bot-r50     inputs/reid/bot-r50.yaml       market"
  "agw-r50     inputs/reid/agw-r50.yaml       market"
  "sbs-r50     inputs/reid/sbs-r50.yaml       market freeze.steps=3 loss.memory.weight=0.1"
  "mgn-ibn     inputs/reid/mgn-r50-ibn.yaml   market freeze.steps=3"
  "resnet50    inputs/classify/resnet50.yaml  -"
  "dinov2      inputs/reid/dinov2.yaml        market"
  "vit-b       inputs/classify/vit.yaml       -      batch=128 lanes=8"
  "convnext-b  inputs/classify/convnext.yaml  -      batch=128 lanes=8"
  "ppyolo      inputs/detect/ppyolo.yaml      scenes"
  "ppyolo-r18  inputs/detect/ppyolo-r18.yaml  -"
  "ppyolov2    inputs/detect/ppyolov2.yaml    scenes"
  "ppyolo-tiny inputs/detect/ppyolo-tiny.yaml scenes"
  "yolov4-tiny inputs/detect/yolov4-tiny.yaml scenes"
  "yolov4      inputs/detect/yolov4.yaml      -      augment.multiscale=1"
  "rfdetr-nano inputs/detect/rfdetr-nano.yaml scenes"
  "dbnet-r18   inputs/text/dbnet-r18.yaml     icdar  loss.probability.kind=mined"
)

# For a rehearsal.
small=(model.width=4 "model.blocks=[1,1,2,1]" "image.size=[48,32]" batch=16 sampler.per_identity=2)
small_detector=(batch=8 "image.size=[64,64]")
thin_ppyolo=("augment.sizes=[64,96]" model.width=0.0625 model.neck.width=0.0625)
thin_vit=(model.width=32 model.depth=1 "image.size=[32,32]")
thin_decoder=(model.decoder.{width=16,hidden=16,heads=2,sampling_heads=2,queries=4,groups=2})
thin_dbnet=("eval.size=[64,64]" model.width=4 model.fpn_channels=8)

# read_model LINE: sets name, recipe, data and settings from a line of `models`. Detectors
# get the batch of one GPU.
read_model() {
  local words word
  read -ra words <<<"$1"
  name=${words[0]} recipe=${words[1]} data=${words[2]} settings=()
  case $rehearsal:$recipe in
    false:*/detect/*) words+=(batch=24) ;;
    true:*/detect/ppyolo*) words+=("${small_detector[@]}" "${thin_ppyolo[@]}") ;;
    true:*/detect/rfdetr*)
      words+=(batch=8 "${thin_vit[@]}" "model.maps=[1]" "${thin_decoder[@]}" augment.size_steps=1)
      ;;
    true:*/detect/*) words+=("${small_detector[@]}" model.backbone=yolo-fastest) ;;
    true:*/dinov2.yaml) words+=("${thin_vit[@]}" batch=16 sampler.per_identity=2) ;;
    true:*/vit.yaml) words+=("${thin_vit[@]}") ;;
    true:*/convnext.yaml) words+=(model.width=4 "model.blocks=[1,1,1,1]" "image.size=[32,32]") ;;
    true:*/reid/*) words+=("${small[@]}") ;;
    true:*/text/*) words+=("${small_detector[@]}" "${thin_dbnet[@]}") ;;
    true:*) words+=(batch=8 "image.size=[16,16]" model.backbone=resnet8) ;;
  esac
  for word in "${words[@]:3}"; do settings+=(--set "$word"); done
}

pack_market() {
  if [[ -z $market ]]; then
    market=$out/people
    "$python" "$root/bench/make_people.py" "$market" || return
  fi
  "$lockstep" pack "$market" --out "$out/market"
}

pack_scenes() {
  "$python" "$root/bench/ppyolo_peer.py" scenes "$out/jpegs" --count "$scenes" &&
    "$lockstep" pack "$out/jpegs" --out "$out/scenes"
}

pack_icdar() {
  "$lockstep" pack "$icdar" --out "$out/icdar"
}

need_data() {
  [[ -f $out/$1/manifest.h5 ]] || check "pack $1" "pack_$1"
}
