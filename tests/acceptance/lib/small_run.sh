# shellcheck shell=bash
# A small run for scripts that interrupt it. Source this after scripts/common.sh.

lockstep=$(realpath "${LOCKSTEP:-build/lockstep}")
export OMP_WAIT_POLICY=passive OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# small_dataset FOLDER [SEED]: 4 classes of noise, with 48 images each.
small_dataset() {
  python3 - "$1" "${2:-0}" <<'PYTHON'
import pathlib, random, sys

generator = random.Random(int(sys.argv[2]))
for split, count in (("train", 32), ("val", 16)):
    for label in range(4):
        folder = pathlib.Path(sys.argv[1], split, f"class{label}")
        folder.mkdir(parents=True)
        for number in range(count):
            pixels = bytes(generator.randrange(64) + 60 * label for _ in range(3 * 8 * 8))
            (folder / f"{number}.ppm").write_bytes(b"P6 8 8 255\n" + pixels)
PYTHON
}

# small_recipe FILE STEPS CHECKPOINT_EVERY EVAL_EVERY
small_recipe() {
  cat >"$1" <<RECIPE
task: classify
batch: 12
lanes: 3
steps: $2
checkpoint_every: $3
eval_every: $4
image: {size: [8, 8]}
model: {backbone: resnet8}
optimizer: {kind: adam, lr: 0.003}
augment: {flip: 0.5, pad: 1}
RECIPE
}

# status_of RUN KEY: empty if there is no run yet.
status_of() {
  { "$lockstep" status "$1" --json 2>/dev/null || true; } |
    sed -n "s/^  \"$2\": \"\{0,1\}\([^\",]*\).*/\1/p"
}

# await SECONDS COMMAND...: until it succeeds.
await() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    if ((SECONDS > deadline)); then fail "waited $1 s for: ${*:2}"; fi
    sleep 0.2
  done
}
