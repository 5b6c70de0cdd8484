# shellcheck shell=bash
# What scripts/dist and scripts/download must agree on. They source this in the top directory.

version=$(sed -n '/^version = /{s/[^"]*"\([^"]*\)".*/\1/p;q;}' Cargo.toml)
stamp=$(sh scripts/stamp)
machine=$(uname -m | sed s/arm64/aarch64/)
system=$(uname -s | tr '[:upper:]' '[:lower:]' | sed s/darwin/macos/)
# shellcheck disable=SC2034
archive=rouse-$version-$stamp-$machine-$system.tar.gz

# macOS has only the second of these programs.
sha256() {
  if [ "$system" = macos ]; then shasum -a 256 "$@"; else sha256sum "$@"; fi
}
