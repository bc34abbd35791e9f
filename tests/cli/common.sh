# shellcheck shell=bash
# What the tests that are scripts share.

# expect CODE TEXT COMMAND...
expect() {
  local code=0 output
  output=$("${@:3}" 2>&1) || code=$?
  if ((code == $1)) && [[ $output == *"$2"* ]]; then return; fi
  printf 'Expected exit code %s and "%s" from: %s\nGot %s and:\n%s\n' "$1" "$2" "${*:3}" "$code" "$output"
  exit 1
}

# Writes two classes into images/, and recipe.yaml for them.
write_tiny_task() {
  local i
  mkdir -p images/{a,b}
  for i in {10..29}; do
    printf 'P5 2 2 255\naa%s' "$i" >"images/a/$i.pgm"
    printf 'P5 2 2 255\n%szz' "$i" >"images/b/$i.pgm"
  done
  echo '{task: classify, batch: 8, steps: 4, image: {size: [8, 8]}, model: {backbone: resnet8}}' >recipe.yaml
}
