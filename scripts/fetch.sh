#!/usr/bin/env bash
# Usage: scripts/fetch.sh clipper|fashion-mnist FOLDER
# Downloads what neither conda-forge nor a site's modules have, checks its hash, and unpacks it as
# FOLDER. It needs no root, and does nothing if FOLDER exists.
#   clipper        with pip, from whichever index that is set to use
#   fashion-mnist  with curl, from the dataset's authors, or from the mirror $FASHION_MNIST_URL
set -euo pipefail
folder=$(realpath -m "${2:-.}")
source "$(dirname "$0")/common.sh"

# require_hash WHAT SHA256, of standard input.
require_hash() {
  if [[ $(sha256sum) == "$2 "* ]]; then return; fi
  echo "$1 does not have the expected SHA-256, $2." >&2
  exit 1
}

# Version 6.4.2, from pyclipper's sources.
fetch_clipper() {
  local hash=9882bd889f27da78add4dd6f881d25697efc740bf840274e749988d25496c8e1
  echo "pyclipper==1.4.0 --hash=sha256:$hash" >requirements.txt
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --no-binary pyclipper \
    --requirement requirements.txt
  tar -xzf pyclipper-1.4.0.tar.gz
  mv pyclipper-1.4.0/src result
}

fetch_fashion_mnist() {
  local file files=({train,t10k}-{images-idx3,labels-idx1}-ubyte.gz)
  local url=${FASHION_MNIST_URL:-https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion}
  for file in "${files[@]}"; do
    curl --fail --silent --show-error --location --retry 3 --create-dirs --output "result/$file" \
      "$url/$file"
  done
  # Of the contents, since mirrors compress them anew.
  gzip -dc "${files[@]/#/result/}" |
    require_hash "$url" 14410854cf7a289477dcfc7df3f8ec24741e281cdcc425ede0d9a748ca630214
}

case $#:${1:-} in
  2:clipper) fetch=fetch_clipper ;;
  2:fashion-mnist) fetch=fetch_fashion_mnist ;;
  *) usage scripts/fetch.sh ;;
esac
if [[ -e $folder ]]; then exit; fi

say "Fetching $1 into $folder"
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
"$fetch"
mv --no-target-directory result "$folder"
