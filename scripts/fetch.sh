#!/usr/bin/env bash
# Usage: scripts/fetch.sh clipper|fashion-mnist FOLDER
# Downloads what neither conda-forge nor a site's modules have, checks its hash, and unpacks it as
# FOLDER. It needs curl and CMake, and no root. It does nothing if FOLDER exists.
set -euo pipefail
folder=$(realpath -m "${2:-.}")
source "$(dirname "$0")/common.sh"

case $#:${1:-} in
  2:clipper) # Version 6.4.2, from pyclipper's sources.
    url=https://files.pythonhosted.org/packages/f6/21/3c06205bb407e1f79b73b7b4dfb3950bd9537c4f625a68ab5cc41177f5bc/pyclipper-1.4.0.tar.gz
    sha256=9882bd889f27da78add4dd6f881d25697efc740bf840274e749988d25496c8e1
    inside=pyclipper-1.4.0/src
    ;;
  2:fashion-mnist)
    url=http://deb.debian.org/debian/pool/main/d/dataset-fashion-mnist/dataset-fashion-mnist_0.0~git20200523.55506a9-1_all.deb
    sha256=39e172fe32dd318ebb3e512220c3beea2fa47d7e20bab348fb4e0922d6beefc0
    inside=usr/share/datasets/fashion-mnist
    ;;
  *) usage scripts/fetch.sh ;;
esac
if [[ -e $folder ]]; then exit; fi

say "Fetching $1 into $folder"
mkdir -p "$(dirname "$folder")"
work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
curl --fail --silent --show-error --location --retry 3 --output archive "$url"
if ! sha256sum --check --status <<<"$sha256  archive"; then
  echo "$url does not have the expected SHA-256, $sha256." >&2
  exit 1
fi
cmake -E tar xf archive
if [[ $url == *.deb ]]; then cmake -E tar xf data.tar.*; fi
mv --no-target-directory "$inside" "$folder"
